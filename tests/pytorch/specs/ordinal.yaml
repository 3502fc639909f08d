op: ordinal
doc: It counts and numbers the classes, and picks several of them.
inputs:
  x: T[B, V]
  picks: int32[B, P]
  gain: T[B]
params:
  scale: float = 1 / V
require:
  - V > 2
outputs:
  expected: T[B]
  picked: T[B, P]
  spread: T[B, V]
forward: |
  z = gain * x + scale * index(V)
  constant = stop_gradient(prod(1 + x / 8, V))
  expected = sum(softmax(z, N=V) * index(V), V) / V + gain * min(x, V) + constant
  picked = take(z, V=picks, fill=-1)
  spread = abs(x) / sum(abs(x), V)
