op: gated_delta_slots
doc: |
  `gated_delta`, from the states in pool[slots[b]], where it leaves the last ones. Slots are
  distinct. One that is negative or too large starts from zeros, and keeps nothing.
dtypes:
  A: float
  F: float
  I: [int32, int64]
inputs:
  q: T[B, S, H, K]
  k: T[B, S, H, K]
  v: T[B, S, H*G, V]
  gate: A[B, S, H*G]
  beta: T[B, S, H*G]
  pool: F[N, H*G, V, K]
  slots: I[B]
# With longer keys or larger gates, the state grows at every step.
domain:
  k: [-0.1, 0.1]
  gate: [0, 1]
  beta: [0, 1]
outputs:
  y: T[B, S, H*G, V]
  updated: F[N, H*G, V, K]
overwrites: {updated: pool}
forward: |
  start = take(pool, N=slots, fill=0)
  decayed = gate * previous(memory, S, initial=start)
  memory = decayed + beta * (v - sum(decayed * k, K)) * k
  y = sum(memory * q, K)
  last = take(memory, S=S - 1, fill=start)
  updated = put(pool, last, B, N=slots, drop=True)
examples:
  - q: [1, 3, 1, 3]
    k: [1, 3, 1, 3]
    v: [1, 3, 2, 2]
    gate: [1, 3, 2]
    beta: [1, 3, 2]
    pool: [2, 2, 2, 3]
    slots: [1]
  - q: [64, 1, 16, 128]
    k: [64, 1, 16, 128]
    v: [64, 1, 32, 128]
    gate: [64, 1, 32]
    beta: [64, 1, 32]
    pool: [256, 32, 128, 128]
    slots: [64]
