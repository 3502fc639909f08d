op: float_mask_attention
doc: Attention with a float32 mask that is added to the scores.
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  q: T[B, H, Q, D]
  k: T[B, H, K, D]
  v: T[B, H, K, E]
  mask: float32[Q, K]
no_grad: [mask]
outputs:
  out: T[B, H, Q, E]
forward: |
  out = sum(softmax(sum(q * k, D) / sqrt(D) + mask, K) * v, K)
