op: expert_linear
doc: Each row times the weights of the expert that it is routed to.
inputs:
  x: T[M, K]
  w: T[E, N, K]
  expert: int32[M]
outputs:
  y: T[M, N]
forward: |
  y = sum(x * take(w, E=expert), K)
