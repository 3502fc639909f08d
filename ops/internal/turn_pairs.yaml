op: turn_pairs
doc: What `rope` does to the features of one token. Derived, its gradient would be atomic.
dtypes:
  I: int
  F: float
inputs:
  x: T[..., D]
  position: I[...]
  freqs: F[U] = 1
params:
  dims: int
  traditional: bool
  base: float
  scale: float
sizes:
  U: dims // 2
outputs:
  y: T[..., D]
no_grad: [freqs]
forward: |
  feature = index(D)
  is_first = feature & 1 == 0 if traditional else feature < U
  pair = feature >> 1 if traditional else where(is_first, feature, feature - U)
  partner = feature ^ 1 if traditional else where(is_first, feature + U, feature - U)
  frequency = 1 / take(freqs, U=pair, fill=1) if given(freqs) else exp2(pair * (-log2(base) / U))
  angle = position * scale * frequency
  cosine = cos(angle)
  sine = where(is_first, -sin(angle), sin(angle))
  y = where(feature < dims, x * cosine + take(x, D=partner, fill=0) * sine, x)
vjp: |
  grad_x = where(feature < dims, grad_y * cosine - take(grad_y, D=partner, fill=0) * sine, grad_y)
jvp: |
  turned = tangent_x * cosine + take(tangent_x, D=partner, fill=0) * sine
  tangent_y = where(feature < dims, turned, tangent_x)
