op: packed_gate
doc: A gated MLP's first layer, with the gate and up projections in one weight.
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  x: T[M, K]
  weight: T[P*N, K]
sizes: {P: 2}
outputs:
  y: T[M, N]
forward: |
  both = sum(x * weight, K)
  y = silu(take(both, P=0)) * take(both, P=1)
