op: top_k
doc: |
  The k largest entries of an axis and their positions, largest first. Of equal entries the
  earlier ones win, and NaN is the largest. A long axis is read once, and not sorted.
kinks: At a tie the derivative goes to the entries that were chosen.
dtypes:
  T: [float, int, uint, bool]
inputs:
  x: T[..., N @ axis]
params:
  k: int
  axis: int = -1
sizes:
  K: k
require:
  - 0 <= k <= N
outputs:
  values: T[..., K @ axis]
  indices: int64[..., K @ axis]
forward: |
  # A stable sort puts the later of two ties last, so it gets the axis backwards.
  order = argsort(take(x, N=N - 1 - index(N)), N)
  from_end = take(order, N=N - 1 - index(K))
  indices = N - 1 - from_end
  values = take(x, N=indices)
examples:
  - {x: [3, 5], k: 2}
  - {x: [64, 128256], k: 50}
