op: apply_rotary
doc: |
  Rotary embedding from tables, x * cosine + rotate_half(x) * sine, with tokens before heads. The
  tables have an entry for every feature, and may differ between the sequences of a batch.
dtypes:
  C: float
inputs:
  x: T[B, S, H, P*D]
  cosine: C[B?, S, P*D]
  sine: C[B?, S, P*D]
sizes:
  P: 2
no_grad: [cosine, sine]
outputs:
  y: T[B, S, H, P*D]
forward: |
  low = take(x, P=0)
  high = take(x, P=1)
  turned_low = low * take(cosine, P=0) - high * take(sine, P=0)
  turned_high = high * take(cosine, P=1) + low * take(sine, P=1)
  y = stack(P, turned_low, turned_high)
examples:
  - {x: [2, 3, 2, 4], cosine: [2, 3, 4], sine: [2, 3, 4]}
  - {x: [4, 2048, 32, 128], cosine: [1, 2048, 128], sine: [1, 2048, 128]}
