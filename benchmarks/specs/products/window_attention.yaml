op: window_attention
doc: Attention to the last `window` keys, with its softmax spelled out.
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  q: T[B, H, Q, D]
  k: T[B, H, K, D]
  v: T[B, H, K, E]
params:
  window: int = 1024
outputs:
  out: T[B, H, Q, E]
forward: |
  hidden = (index(K) > index(Q)) | (index(Q) - index(K) >= window)
  score = where(hidden, -inf, sum(q * rsqrt(D) * k, D))
  weight = exp(score - max(score, K))
  out = sum(v * weight, K) / sum(weight, K)
