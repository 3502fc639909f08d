op: softcap_attention
doc: |
  Attention whose scores are softcap * tanh(scale * q k^T / softcap), as in Gemma 2. G query heads
  in a row share a key head, and the mask keeps its true entries. With `causal`, query i sees the
  keys up to i + K - Q. A query that sees no key gives zeros, and a key that no query sees may hold
  anything.
inputs:
  q: T[B, H*G, Q, D]
  k: T[B, H, K, D]
  v: T[B, H, K, E]
  mask: bool[B?, H*G?, Q?, K?] = True
params:
  scale: float = 1 / sqrt(D)
  causal: bool = False
  softcap: float = 50
require:
  - softcap > 0
outputs:
  out: T[B, H*G, Q, E]
forward: |
  capped = softcap * tanh(sum(q * k, D) * (scale / softcap))
  is_past = index(K) <= index(Q) + K - Q if causal else True
  is_visible = (mask if given(mask) else True) & is_past
  score = where(is_visible, capped, -inf)
  peak = stop_gradient(max(score, K))
  weight = exp(score - where(peak == -inf, 0, peak))
  total = sum(weight, K)
  is_seen = any(is_visible, G, Q) if given(mask) else True
  out = sum(weight * where(is_seen, v, 0), K) / where(total == 0, 1, total)
examples:
  - {q: [1, 4, 2, 3], k: [1, 2, 3, 3], v: [1, 2, 3, 2], mask: [2, 3], softcap: 2}
  - {q: [2, 1, 3, 2], k: [2, 1, 4, 2], v: [2, 1, 4, 2], causal: true, softcap: 1}
  - {q: [4, 32, 2048, 128], k: [4, 16, 2048, 128], v: [4, 16, 2048, 128], causal: true}
