op: int8_linear
doc: A linear layer on 8-bit integers, with a scale for each row of either.
inputs:
  x: int8[M, K]
  weight: int8[N, K]
  x_scale: float32[M]
  weight_scale: float32[N]
no_grad: [x_scale, weight_scale]
outputs:
  y: bfloat16[M, N]
forward: |
  y = sum((x * x_scale) * (weight * weight_scale), K)
