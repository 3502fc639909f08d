op: gated_delta
doc: |
  The gated delta rule, where G value heads in a row share a key head. Each step scales the state
  by `gate`, adds beta * (v - state k) k^T, and gives state q. Returns y and the last state, or with
  `steps` every state, as [B, S, H*G, V, K].
dtypes:
  A: float
  F: float
inputs:
  q: T[B, S, H, K]
  k: T[B, S, H, K]
  v: T[B, S, H*G, V]
  gate: A[B, S, H*G]
  beta: T[B, S, H*G]
  state: F[B, H*G, V, K]
params:
  steps: bool = False
ranks: {U: R}
sizes:
  R: 1 if steps else 0
  U: S
# With longer keys or larger gates, the state grows at every step.
domain:
  k: [-0.1, 0.1]
  gate: [0, 1]
  beta: [0, 1]
outputs:
  y: T[B, S, H*G, V]
  states: F[B, U, H*G, V, K]
forward: |
  decayed = gate * previous(memory, S, initial=state)
  memory = decayed + beta * (v - sum(decayed * k, K)) * k
  y = sum(memory * q, K)
  states = take(memory, S=index(U), fill=0) if steps else take(memory, S=S - 1, fill=state)
examples:
  - q: [1, 3, 1, 3]
    k: [1, 3, 1, 3]
    v: [1, 3, 2, 2]
    gate: [1, 3, 2]
    beta: [1, 3, 2]
    state: [1, 2, 2, 3]
  - q: [1, 2048, 16, 128]
    k: [1, 2048, 16, 128]
    v: [1, 2048, 32, 128]
    gate: [1, 2048, 32]
    beta: [1, 2048, 32]
    state: [1, 32, 128, 128]
