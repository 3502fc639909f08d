op: scaled_dot_product_attention
doc: |
  softmax(scale * q k^T + mask) v, where G query heads in a row share a key head. A bool mask keeps
  its true entries. With `causal`, query i sees the keys up to i + K - Q, and a `window` above 0
  keeps that many of the last of them. A head's sink adds exp(sink) to the denominator.
  A query that sees no key gives zeros, and a key that no query sees may hold anything,
  unless only a float mask hides it.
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
  logit = sum(q * k, D) * scale
  biased = logit + mask if is_float(mask) and given(mask) else logit
  lead = K - Q
  position = index(Q) + lead
  is_past = index(K) <= position if causal else True
  is_near = position - index(K) < window if window > 0 else True
  is_allowed = True if is_float(mask) else mask if given(mask) else True
  is_visible = is_allowed & is_past & is_near
  score = where(is_visible, biased, -inf)
  peak = stop_gradient(max(score, K))
  top = maximum(peak, stop_gradient(sinks)) if given(sinks) else peak
  shift = where(top == -inf, 0, top)
  weight = exp(score - shift)
  mass = sum(weight, K)
  total = mass + exp(sinks - shift) if given(sinks) else mass
  # A key that no query sees has weight 0, but 0 times NaN is NaN.
  is_in_reach = lead - index(K) < window if window > 0 else True
  is_seen = is_in_reach if is_float(mask) or not given(mask) else any(is_visible, G, Q)
  value = where(is_seen, v, 0)
  out = sum(weight * value, K) / where(total == 0, 1, total)
examples:
  - {q: [1, 4, 2, 3], k: [1, 2, 3, 3], v: [1, 2, 3, 2], mask: [2, 3], sinks: [4]}
  - {q: [2, 1, 3, 2], k: [2, 1, 4, 2], v: [2, 1, 4, 2], causal: true, window: 2}
  - {q: [4, 32, 2048, 128], k: [4, 8, 2048, 128], v: [4, 8, 2048, 128], causal: true}
