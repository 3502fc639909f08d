op: gather_mm
doc: |
  The products a[ia] b[ib], where each side's batch axes are flattened, and ia and ib broadcast.
  A negative index counts from the end, and then indices clamp.
dtypes:
  I: [int32, int64, uint32]
inputs:
  a: T[A, M, K]
  b: T[E, K, N]
  ia: I[...]
  ib: I[...]
ranks: {A: R, E: S}
outputs:
  y: T[..., M, N]
forward: |
  y = sum(take(a, A=ia) * take(b, E=ib), K)
examples:
  - {a: [2, 2, 2, 3], b: [3, 3, 2], ia: [2, 1], ib: [2, 2]}
  - {a: [16, 1, 4096], b: [64, 4096, 1024], ia: [16, 1], ib: [16, 8]}
