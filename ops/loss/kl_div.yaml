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
  is_ruled_out = (target == 0) & (log_probs == -inf)
  from_probabilities = xlogy(target, target) - target * where(is_ruled_out, 0, log_probs)
  loss = sum(from_logs if log_target else from_probabilities, V)
