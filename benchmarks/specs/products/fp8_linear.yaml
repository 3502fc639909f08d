op: fp8_linear
doc: A linear layer on 8-bit floats, with a scale for each row of either.
inputs:
  x: float8_e4m3fn[M, K]
  weight: float8_e4m3fn[N, K]
  x_scale: float32[M]
  weight_scale: float32[N]
no_grad: [x, weight, x_scale, weight_scale]
outputs:
  y: bfloat16[M, N]
forward: |
  y = sum((x * x_scale) * (weight * weight_scale), K)
