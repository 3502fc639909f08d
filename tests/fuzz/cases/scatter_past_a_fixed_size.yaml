# Once P is known the scatter drops every update, and the zero that is left must stay a zero.
# Sizes, seed and target: [{"...": 1, "A": 3, "M": 1, "N": 5, "P": 2, "U": 4}, 2, "derivatives"]
op: sample
inputs:
  x: T[A, N]
sizes:
  P: 2
outputs:
  y: T[A, P]
forward: |
  y = scatter_add(sin(x), N, P=2, drop=True) + sum(x**2, N)
