op: rotate_both
doc: Turns queries and keys in one launch. With fewer heads of keys, each would take its own.
inputs:
  q: T[B, H, S, P*D]
  k: T[B, H, S, P*D]
  cosine: T[S, D]
  sine: T[S, D]
sizes: {P: 2}
no_grad: [cosine, sine]
outputs:
  turned_q: T[B, H, S, P*D]
  turned_k: T[B, H, S, P*D]
forward: |
  turned_q = rotate_halves(q, cosine, sine)
  turned_k = rotate_halves(k, cosine, sine)
