op: packed_attention
doc: |
  Attention within each of several sequences that lie end to end. `q_starts` and `k_starts` rise
  from 0 to the number of tokens, with one entry more than there are sequences. With `causal`, the
  last query of a sequence sees its last key, and a `window` above 0 keeps that many of the last
  keys that a query sees. A query that sees no key gives zeros, as do tokens past the last start.
  Starts that do not rise read no other memory: a query then belongs to the sequence whose number
  is one less than the count of `q_starts` that do not exceed its position.
dtypes:
  I: [int32, int64]
inputs:
  q: T[Q, H*G, D]
  k: T[K, H, D]
  v: T[K, H, E]
  q_starts: I[C]
  k_starts: I[C]
params:
  scale: float = 1 / sqrt(D)
  causal: bool = False
  window: int = 0
require:
  - C >= 1
  - window >= 0
  - causal or window == 0
outputs:
  out: T[Q, H*G, E]
forward: |
  following = sum(q_starts <= index(Q), C)
  first = take(k_starts, C=following - 1, fill=highest(I))
  end = take(k_starts, C=following, fill=0)
  position = index(Q) + end - take(q_starts, C=following, fill=0)
  start = maximum(first, position + 1 - minimum(window, K)) if window > 0 else first
  stop = minimum(end, position + 1) if causal else end
  is_visible = (index(K) >= start) & (index(K) < stop)
  score = where(is_visible, sum(q * k, D) * scale, -inf)
  peak = stop_gradient(max(score, K))
  weight = exp(score - where(peak == -inf, 0, peak))
  total = sum(weight, K)
  value = where(index(K) < take(k_starts, C=-1), v, 0)
  out = sum(weight * value, K) / where(total == 0, 1, total)
