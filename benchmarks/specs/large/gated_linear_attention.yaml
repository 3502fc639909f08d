op: gated_linear_attention
doc: Linear attention whose state decays by exp(g) at each step.
inputs:
  q: T[B, L, H, K]
  k: T[B, L, H, K]
  v: T[B, L, H, V]
  g: T[B, L, H]
outputs:
  o: T[B, L, H, V]
forward: |
  state = recurrence(exp(g), k * v, L)
  o = sum(q * state, K)
