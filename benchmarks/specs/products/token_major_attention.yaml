op: token_major_attention
doc: Causal grouped-query attention, with tokens ahead of heads.
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  query: T[B, Q, H*G, D]
  key: T[B, K, H, D]
  value: T[B, K, H, E]
outputs:
  out: T[B, Q, H*G, E]
forward: |
  score = sum(query * key, D) / sqrt(D)
  out = sum(softmax(where(index(K) <= index(Q), score, -inf), K) * value, K)
