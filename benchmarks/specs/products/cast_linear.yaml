op: cast_linear
doc: A linear layer on float32 tensors, which are multiplied in bfloat16.
inputs:
  x: float32[M, K]
  weight: float32[N, K]
outputs:
  y: bfloat16[M, N]
forward: |
  y = sum(cast(x, bfloat16) * cast(weight, bfloat16), K)
