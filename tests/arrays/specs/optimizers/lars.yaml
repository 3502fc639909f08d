op: lars
doc: Each member's step is scaled by its own norms.
inputs:
  p: list[T[...]]
  g: list[T[...]]
  lr: T[]
no_grad: [p, g, lr]
outputs:
  p2: T[...]
  trust: T[]
overwrites: {p2: p}
forward: |
  trust = sqrt(sum(p**2, ...) / (sum(g**2, ...) + 1e-9))
  p2 = p - lr * trust * g
