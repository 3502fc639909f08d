op: delta_rule
doc: The gated delta rule, from an optional state to the last one.
inputs:
  q: T[B, S, H, K]
  k: T[B, S, H, K]
  v: T[B, S, H, V]
  gate: T[B, S, H]
  beta: T[B, S, H]
  start: float32[B, H, V, K] = 0
outputs:
  y: T[B, S, H, V]
  last: float32[B, H, V, K]
forward: |
  decayed = gate * previous(state, S, initial=start)
  state = decayed + beta * (v - sum(decayed * k, K)) * k
  y = sum(state * q, K)
  last = take(state, S=-1)
