op: scaled_dot_product_attention
doc: |
  softmax(scale * q k^T + mask) v, where G query heads in a row share a key head. A bool mask keeps
  its true entries. With `causal`, query i sees the keys up to i + K - Q, and a `window` above 0
  keeps that many of the last of them. A head's sink adds exp(sink) to the denominator.
  A query that sees no key gives zeros, and a key that no query sees may hold anything.
dtypes:
  M: [float, bool]
  S: float
inputs:
  q: T[B, H*G, Q, D]
  k: T[B, H, K, D]
  v: T[B, H, K, E]
  mask: M[B?, H*G?, Q?, K?] = 0
  sinks: S[H*G] = -inf
params:
  scale: float = 1 / sqrt(D)
  causal: bool = False
  window: int = 0
require:
  - window >= 0
  - causal or window == 0
outputs:
  out: T[B, H*G, Q, E]
forward: |
  product = sum(q * k, D) * scale
  masked = product + mask if is_float(mask) else where(mask, product, -inf)
  allowed = masked if given(mask) else product
  position = index(Q) + (K - Q)
  past = where(index(K) <= position, allowed, -inf) if causal else allowed
  reach = minimum(window, K)
  score = where(index(K) > position - reach, past, -inf) if window > 0 else past
  peak = stop_gradient(max(score, K))
  top = maximum(peak, stop_gradient(sinks)) if given(sinks) else peak
  shift = where(top == -inf, 0, top)
  weight = exp(score - shift)
  mass = sum(weight, K)
  total = mass + exp(sinks - shift) if given(sinks) else mass
  # A key that no query sees has weight 0, but 0 times NaN is NaN.
  is_allowed = True if is_float(mask) or not given(mask) else any(mask, G, Q)
  is_in_reach = index(K) > K - Q - reach if window > 0 else True
  value = where(is_allowed & is_in_reach, v, 0)
  out = sum(weight * value, K) / where(total == 0, 1, total)
examples:
  - {q: [1, 4, 2, 3], k: [1, 2, 3, 3], v: [1, 2, 3, 2], mask: [2, 3], sinks: [4]}
  - {q: [2, 1, 3, 2], k: [2, 1, 4, 2], v: [2, 1, 4, 2], causal: true, window: 2}
  - {q: [4, 32, 2048, 128], k: [4, 8, 2048, 128], v: [4, 8, 2048, 128], causal: true}
