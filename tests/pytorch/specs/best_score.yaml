op: best_score
doc: Its gradient compares a product with that product's maximum.
inputs:
  hidden: T[B, K]
  weight: T[V, K]
outputs:
  y: T[B]
forward: |
  y = max(sum(hidden * weight, K), V)
