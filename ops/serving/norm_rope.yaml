op: norm_rope
doc: |
  An optional RMS norm of each head, and then `rope`, from `positions` or else from `offset`. The
  norm is applied if `w` or `eps` is given. With no cache, the result has the shape of x. With one,
  the result goes into its rows from `offset` on, or with `slots` into its blocks, as in
  `paged_write`, and the cache is returned.
dtypes:
  I: [int32, int64]
  J: [int32, int64]
  F: float
inputs:
  x: T[B, H, L, D]
  w: T[D] = 1
  positions: I[B] = 0
  freqs: F[U] = 1
  cache: T[N, H, S, D] = 0
  slots: J[B, L] = 0
params:
  eps: float = 1e-6 if given(w) else -1
  offset: int = 0
  dims: int = D
  traditional: bool = False
  base: float = 10000
  scale: float = 1
  forward: bool = True
sizes:
  U: dims // 2
  N: N if given(cache) else B
  S: S if given(cache) else L
require:
  - dims % 2 == 0 and 2 <= dims <= D
  - base > 0 or given(freqs)
  - eps >= 0 or not given(w)
  - not given(slots) or given(cache) and S >= 1
  - given(slots) or not given(cache) or N == B and 0 <= offset <= S - L
outputs:
  y: T[N, H, S, D]
overwrites: {y: cache}
no_grad: [freqs]
forward: |
  normed = rms_norm(x, w, eps, N=D) if eps >= 0 else x
  position = (positions if given(positions) else offset) + index(L)
  rate = scale if forward else -scale
  turned = turn_pairs(normed, position, freqs, dims, traditional, base, rate)
  block = slots // S if given(slots) else index(B)
  row = slots % S if given(slots) else offset + index(L) if given(cache) else index(L)
  y = put(cache, turned, B, L, N=block, S=row, drop=True)
examples:
  - {x: [2, 2, 3, 5], w: [5], positions: [2], dims: 4}
  - {x: [2, 1, 2, 4], freqs: [2], cache: [2, 1, 4, 4], offset: 1, traditional: true}
  - {x: [2, 1, 2, 4], w: [4], cache: [3, 1, 2, 4], slots: [2, 2]}
  - {x: [4, 32, 2048, 128], w: [128], positions: [4]}
