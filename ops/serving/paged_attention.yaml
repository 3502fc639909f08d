op: paged_attention
doc: |
  Causal attention of each sequence's last L tokens, over a cache of N blocks. Position p of
  sequence b is row p % S of block tables[b, p // S], and `lengths` counts the L tokens too. A
  `window` above 0 keeps that many of the last keys that a query sees, and a head's sink adds
  exp(sink) to the denominator. Block ids clamp to the cache, and lengths to what a table can list.
  A query that sees no key gives zeros, and rows that no query sees may hold anything.
dtypes:
  I: [int32, int64]
  F: float
inputs:
  q: T[B, H*G, L, D]
  kc: T[N, H, S, D]
  vc: T[N, H, S, E]
  tables: I[B, P]
  lengths: I[B]
  sinks: F[H*G] = -inf
params:
  scale: float = 1 / sqrt(D)
  window: int = 0
require:
  - window >= 0
outputs:
  out: T[B, H*G, L, E]
forward: |
  block = maximum(tables, 0)
  length = minimum(maximum(lengths, 0), P * S)
  key = index(P) * S + index(S)
  stop = length - L + 1 + index(L)
  reach = minimum(window, P * S) if window > 0 else P * S
  is_visible = (key < stop) & (key >= stop - reach)
  # A row that no query sees has weight 0, but 0 times NaN is NaN.
  is_live = (key < length) & (key > length - L - reach)
  k = where(is_live, take(kc, N=block), 0)
  v = where(is_live, take(vc, N=block), 0)
  score = where(is_visible, sum(q * k, D) * scale, -inf)
  peak = stop_gradient(max(score, P, S))
  top = maximum(peak, stop_gradient(sinks)) if given(sinks) else peak
  shift = where(top == -inf, 0, top)
  weight = exp(score - shift)
  mass = sum(weight, P, S)
  total = mass + exp(sinks - shift) if given(sinks) else mass
  out = sum(weight * v, P, S) / where(total == 0, 1, total)
examples:
  - {q: [2, 2, 2, 3], kc: [3, 1, 2, 3], vc: [3, 1, 2, 2], tables: [2, 2], lengths: [2], sinks: [2]}
  - q: [16, 32, 1, 128]
    kc: [4096, 8, 16, 128]
    vc: [4096, 8, 16, 128]
    tables: [16, 256]
    lengths: [16]
