op: state_space
doc: Mamba's selective scan, with its skip connection and its gate.
inputs:
  u: T[B, D, L]
  dt: T[B, D, L]
  a: float32[D, N]
  b: T[B, N, L]
  c: T[B, N, L]
  skip: float32[D]
  z: T[B, D, L]
outputs:
  y: T[B, D, L]
forward: |
  step = softplus(dt)
  h = recurrence(exp(step * a), step * u * b, L)
  y = (sum(h * c, N) + skip * u) * silu(z)
