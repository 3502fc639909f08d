op: paged_write
doc: |
  Writes each token's rows into a cache of N blocks. Slot s is row s % S of block s // S, and a
  slot that is negative or too large is skipped. Tokens that share a slot leave a mix of their rows.
dtypes:
  T: [float, float8_e4m3fn, float8_e5m2, int8, uint8]
  I: [int32, int64]
inputs:
  cache: T[N, H, S, D]
  new: T[..., H, D]
  slots: I[...]
require:
  - S >= 1
outputs:
  updated: T[N, H, S, D]
overwrites: {updated: cache}
forward: |
  updated = put(cache, new, ..., N=slots // S, S=slots % S, drop=True)
examples:
  - {cache: [3, 2, 2, 3], new: [2, 2, 3], slots: [2]}
  - {cache: [4096, 8, 16, 128], new: [64, 8, 128], slots: [64]}
