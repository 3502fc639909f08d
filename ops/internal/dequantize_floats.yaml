op: dequantize_floats
doc: The 4-bit or 8-bit floats that are packed into words, with a scale byte for each group.
inputs:
  q: uint32[..., W]
  scales: uint8[..., G]
params:
  mode: choice[affine, mxfp4, mxfp8, nvfp4]
  group: static int
sizes:
  L: G * group
outputs:
  w: float32[..., L]
forward: |
  column = index(L)
  first_bit = column << 3 if mode == "mxfp8" else column << 2
  byte = cast(take(q, W=first_bit >> 5, fill=0) >> (first_bit & 31), uint8)
  code = bitcast(byte, float8_e4m3fn) if mode == "mxfp8" else decode_e2m1(byte, 0)
  scale = take(scales, G=column >> 4 if mode == "nvfp4" else column >> 5, fill=0)
  w = code * (bitcast(scale, float8_e4m3fn) if mode == "nvfp4" else decode_e8m0(scale))
