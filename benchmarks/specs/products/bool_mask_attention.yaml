op: bool_mask_attention
doc: Attention to the keys that a bool mask keeps.
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  q: T[B, H, Q, D]
  k: T[B, H, K, D]
  v: T[B, H, K, E]
  keep: bool[Q, K]
outputs:
  out: T[B, H, Q, E]
forward: |
  score = where(keep, sum(q * k, D) / sqrt(D), -inf)
  out = sum(softmax(score, K) * v, K)
