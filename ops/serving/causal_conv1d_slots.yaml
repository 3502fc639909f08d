op: causal_conv1d_slots
doc: |
  Slides each channel's filter over x[b], which follows the K - 1 inputs in pool[slots[b]], and
  leaves the last K - 1 inputs there. Slots are distinct. One that is negative or too large starts
  from zeros, and keeps nothing.
dtypes:
  I: [int32, int64]
inputs:
  x: T[B, L, C]
  w: T[C, K, U]
  pool: T[N, P, C]
  slots: I[B]
params:
  silu: bool = False
sizes:
  U: 1
  P: K - 1
outputs:
  y: T[B, L, C]
  updated: T[N, P, C]
overwrites: {updated: pool}
forward: |
  past = take(pool, N=slots, fill=0)
  source = index(L) + index(K)
  window = take(past, P=source, fill=take(x, L=source - P, fill=0))
  filtered = sum(window * take(w, U=0), K)
  y = filtered * sigmoid(filtered) if silu else filtered
  kept = take(past, P=index(P) + L, fill=take(x, L=index(P) + L - P, fill=0))
  updated = put(pool, kept, B, N=slots, drop=True)
examples:
  - {x: [2, 1, 3], w: [3, 3, 1], pool: [3, 2, 3], slots: [2], silu: true}
  - {x: [2, 4, 2], w: [2, 2, 1], pool: [2, 1, 2], slots: [2]}
  - {x: [64, 1, 8192], w: [8192, 4, 1], pool: [256, 3, 8192], slots: [64], silu: true}
