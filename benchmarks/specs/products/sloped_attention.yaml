op: sloped_attention
doc: Causal attention whose scores fall with distance, at a learned slope for each head.
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  q: T[B, H, Q, D]
  k: T[B, H, K, D]
  v: T[B, H, K, E]
  slope: float32[H]
outputs:
  out: T[B, H, Q, E]
forward: |
  distance = index(Q) - index(K)
  score = sum(q * k, D) / sqrt(D) - slope * distance
  out = sum(softmax(where(distance >= 0, score, -inf), K) * v, K)
