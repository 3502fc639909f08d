op: rope
doc: |
  Rotary embedding. Pair i of the first `dims` features turns by (offset + position) * scale * f,
  where f is base**(-2 * i / dims), or 1 / freqs[i] if freqs is given. A pair is two neighbours if
  `traditional`, and otherwise one feature from each half. `forward=False` turns the other way.
dtypes:
  I: [int, uint]
  F: float
inputs:
  x: T[B, ..., L, D]
  offset: I[B?] = 0
  freqs: F[H] = 1
params:
  dims: int = D
  traditional: bool = False
  base: float = 10000
  scale: float = 1
  forward: bool = True
sizes:
  H: dims // 2
require:
  - dims % 2 == 0 and 2 <= dims <= D
  - base > 0 or given(freqs)
outputs:
  y: T[B, ..., L, D]
no_grad: [freqs]
forward: |
  position = offset + index(L)
  y = turn_pairs(x, position, freqs, dims, traditional, base, scale if forward else -scale, U=H)
examples:
  - {x: [2, 3, 7], offset: [2], dims: 4}
  - {x: [2, 2, 3, 4], freqs: [2], traditional: true, forward: false}
  - {x: [4, 32, 2048, 128], offset: [4]}
