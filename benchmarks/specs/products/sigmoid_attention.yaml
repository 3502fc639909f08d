op: sigmoid_attention
doc: Causal attention with a sigmoid in place of the softmax.
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  q: T[B, H, Q, D]
  k: T[B, H, K, D]
  v: T[B, H, K, E]
outputs:
  out: T[B, H, Q, E]
forward: |
  gate = sigmoid(sum(q * k, D) / sqrt(D) - log(K))
  out = sum(where(index(K) <= index(Q), gate, 0) * v, K)
