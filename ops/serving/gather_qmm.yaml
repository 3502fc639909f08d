op: gather_qmm
doc: |
  `gather_mm` with packed matrices on the right, transposed as in a linear layer unless `transpose`
  is off. They are unpacked inside the kernel. The modes are MLX's: `affine` is what `quantize`
  packs, and the others are 4-bit or 8-bit floats, with uint8 scales and no biases. In `nvfp4`,
  each matrix is also multiplied by its `global_scale` / 2688, if that is given. An index may be
  left out where its side has one matrix.
dtypes:
  T: [float16, bfloat16, float32]
  F: [float16, bfloat16, float32, uint8]
  I: [int32, int64, uint32]
inputs:
  x: T[A, M, K]
  q: uint32[E, R, W]
  scales: F[E, R, G]
  biases: F[E, R, G] = 0
  global_scale: float32[E] = 1
  ia: I[...] = 0
  ib: I[...] = 0
params:
  mode: choice[affine, mxfp4, mxfp8, nvfp4] = affine
  group: static int = 64 if mode == "affine" else 16 if mode == "nvfp4" else 32
  bits: static int = 8 if mode == "mxfp8" else 4
  transpose: bool = True
ranks: {A: Ra, E: Re}
sizes:
  L: G * group
  N: R if transpose else L
require:
  - mode == "affine" if is_float(scales) else mode != "affine"
  - given(biases) if mode == "affine" else not given(biases)
  - mode == "affine" or group == (16 if mode == "nvfp4" else 32)
  - mode == "affine" or bits == (8 if mode == "mxfp8" else 4)
  - mode == "nvfp4" or not given(global_scale)
  - 32 * W == G * group * bits
  - K == (G * group if transpose else R)
  - (given(ia) or A == 1) and (given(ib) or E == 1)
outputs:
  y: T[..., M, N]
no_grad: [global_scale]
forward: |
  matrix = (
      dequantize(q, scales, biases, group, bits) if is_float(scales)
      else dequantize_floats(q, cast(scales, uint8), mode, group)
  )
  weight = (
      take(matrix, R=index(N), L=index(K), fill=0) if transpose
      else take(matrix, R=index(K), L=index(N), fill=0)
  )
  product = sum(take(x, A=ia) * take(weight, E=ib), K)
  y = product * take(global_scale, E=ib) / 2688 if given(global_scale) else product
examples:
  - {x: [2, 1, 64], q: [2, 3, 8], scales: [2, 3, 1], biases: [2, 3, 1], ia: [2], ib: [2]}
  - {x: [2, 1, 32], q: [2, 3, 4], scales: [2, 3, 1], ia: [2], ib: [2], mode: mxfp4}
  - x: [16, 1, 4096]
    q: [64, 1024, 512]
    scales: [64, 1024, 64]
    biases: [64, 1024, 64]
    ia: [16, 1]
    ib: [16, 8]
