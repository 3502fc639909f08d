op: is_same
doc: Equality, under which zeros of two signs differ, and NaN equals NaN.
dtypes:
  T: [float, int, uint]
inputs:
  a: T[...]
  b: T[...]
outputs:
  y: bool[...]
forward: |
  y = (
      (a == b) & (copysign(1, a) == copysign(1, b)) | isnan(a) & isnan(b) if is_float(a)
      else a == b
  )
