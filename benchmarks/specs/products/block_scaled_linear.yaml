op: block_scaled_linear
doc: A linear layer on 8-bit floats, with scales for 128 inputs, and 128 by 128 weights.
inputs:
  x: float8_e4m3fn[M, G*C]
  weight: float8_e4m3fn[J*I, G*C]
  x_scale: float32[M, G]
  weight_scale: float32[J, G]
sizes: {C: 128, I: 128}
no_grad: [x, weight, x_scale, weight_scale]
outputs:
  y: bfloat16[M, J*I]
forward: |
  y = sum(sum(x * weight, C) * x_scale * weight_scale, G)
