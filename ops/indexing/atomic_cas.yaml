op: atomic_cas
doc: |
  p, with v at each flat position idx where p holds `expected`, and what each update found there.
  Of colliding updates the first wins, and the others that it beat find its value. So an update
  took effect exactly if it found what it expected. One that is out of range is dropped, and finds
  0. Floats match if their bits do, or if both are NaN.
kinks: An update that would leave the same value is taken not to happen.
dtypes:
  T: [float, int, uint]
  I: [int, uint]
inputs:
  p: T[A]
  idx: I[M]
  expected: T[M]
  v: T[M]
ranks: {A: R, M: S}
require:
  - M < 2**31
outputs:
  updated: T[A]
  old: T[M]
no_grad: [expected]
forward: |
  found = take(p, A=idx, fill=0)
  is_bid = is_same(found, expected) & ~is_same(found, v)
  nobody = cast(highest(int32), int32)
  bid = cast(index(M), int32)
  place = where(is_bid, cast(idx, int64), -1)
  winner = take(put(nobody, bid, M, A=place, drop=True, combine=minimum), A=place, fill=nobody)
  updated = put(p, v, M, A=where(winner == bid, place, -1), drop=True)
  old = where(winner < bid, take(v, M=winner, fill=0), found)
examples:
  - {p: [3, 4], idx: [2, 3], expected: [2, 3], v: [2, 3]}
  - {p: [16777216], idx: [1048576], expected: [1048576], v: [1048576]}
