op: paged_attention_step
doc: One decoding step, from a cache whose pages a table lists.
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  q: T[B, H*G, D]
  keys: T[N, S, H, D]
  values: T[N, S, H, E]
  pages: int32[B, P]
  length: int32[B]
no_grad: [q, keys, values]
outputs:
  out: T[B, H*G, E]
forward: |
  is_written = index(P) * S + index(S) < length
  score = where(is_written, sum(q * take(keys, N=pages), D) / sqrt(D), -inf)
  weight = exp(score - max(score, P, S))
  out = sum(weight * where(is_written, take(values, N=pages), 0), P, S) / sum(weight, P, S)
