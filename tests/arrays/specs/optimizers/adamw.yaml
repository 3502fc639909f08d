op: adamw
dtypes: {G: float}
inputs:
  p: list[T[...]]
  g: list[G[...]]
  m: list[float32[...]]
  v: list[float32[...]]
  lr: float32[]
  step: float32[]
params:
  b1: float = 0.9
  b2: float = 0.999
  eps: float = 1e-8
  wd: float = 0.01
no_grad: [p, g, m, v, lr, step]
outputs:
  p2: T[...]
  m2: float32[...]
  v2: float32[...]
overwrites: {p2: p, m2: m, v2: v}
forward: |
  m2 = b1 * m + (1 - b1) * g
  v2 = b2 * v + (1 - b2) * g * g
  p2 = p * (1 - lr * wd) - lr * (m2 / (1 - b1**step)) / (sqrt(v2 / (1 - b2**step)) + eps)
