# Sizes, seed and target: [{"...": 3, "A": 1, "M": 1, "N": 7, "P": 2, "U": 2}, 12015, "triton"]
op: sample
dtypes:
  I: [int32, int64]
inputs:
  x: T[..., A, N]
  u: T[..., A, P, M]
  v: T[..., M]
  ids: I[M, ...]
  keep: bool[A]
  h: float32[...]
  p: T[P, M]
  q: T[P, A]
  ends: I[]
  w: T[A, M, N] = 0.5
params:
  scale: float
  count: int
  flag: bool
  kind: choice[a, b]
sizes:
  P: 2
  U: A + M
outputs:
  y: T[..., A*N]
  z: T[..., A]
forward: |
  t2 = sum(softmax(where(((index(P) < ends) | (index(P) == 0)), sum(sqrt(v**2 + 0.3) * p, M), -inf), P) * where(((index(P) < ends) | (index(P) == 0)), log(q**2), 0), P)
  t3 = recurrence(minimum(t2, t2 - 0.29), x, A, reverse=flag, initial=1)
  t4 = t3
  y = t4
  z = t2
