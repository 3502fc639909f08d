op: distilled
doc: Two heads, and a sum that waits for both of their softmaxes.
inputs:
  student: T[..., K]
  weight: T[V, K]
  teacher: T[..., V]
  bias: T[V] = 0
outputs:
  loss: T[]
forward: |
  ours = log_softmax(sum(student * weight, K) + bias, N=V)
  theirs = log_softmax(teacher, N=V)
  loss = mean(sum(exp(theirs) * (theirs - ours), V), ...)
