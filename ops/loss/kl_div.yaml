op: kl_div
doc: |
  The Kullback-Leibler divergence of each row of log-probabilities from its target. The target
  holds probabilities, or their logarithms if log_target is set. A class of probability 0 adds 0.
kinks: Where a target probability is 0, its own derivative leaves out the infinite logarithm.
inputs:
  log_probs: T[..., V]
  target: T[..., V]
params:
  log_target: bool = false
outputs:
  loss: float32[...]
domain:
  target: [0.001, 1]
forward: |
  from_logs = where(target == -inf, 0, exp(target) * (target - log_probs))
  # 0 times -inf is NaN. With the gradient stopped, that of log_probs need not read them.
  finite = stop_gradient(where(log_probs == -inf, 0, log_probs))
  from_probabilities = xlogy(target, target) - target * where(target == 0, finite, log_probs)
  loss = sum(from_logs if log_target else from_probabilities, V)
