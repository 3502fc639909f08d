op: sgd
doc: It has derivatives, a flag, an optional scalar, and an output that overwrites nothing.
inputs:
  p: list[T[...]]
  g: list[T[...]]
  velocity: list[T[...]]
  lr: T[]
  scale: T[] = 1
params:
  momentum: float = 0.9
  nesterov: bool = false
outputs:
  p2: list[T[...]]
  velocity2: list[T[...]]
  change: list[T[...]]
overwrites: {p2: p, velocity2: velocity}
forward: |
  velocity2 = momentum * velocity + scale * g
  change = lr * (scale * g + momentum * velocity2 if nesterov else velocity2)
  p2 = p - change
