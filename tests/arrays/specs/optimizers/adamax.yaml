op: adamax
doc: Of matrices, each of which counts its own steps.
inputs:
  p: list[T[M, N]]
  g: list[T[M, N]]
  m: list[T[M, N]]
  u: list[T[M, N]]
  step: list[int32[]]
params:
  lr: float = 0.002
no_grad: [p, g, m, u]
outputs:
  p2: T[M, N]
  m2: T[M, N]
  u2: T[M, N]
overwrites: {p2: p, m2: m, u2: u}
forward: |
  m2 = 0.9 * m + 0.1 * g
  u2 = maximum(0.999 * u, abs(g) + 1e-8)
  p2 = p - lr / (1 - 0.9**step) * m2 / u2
