op: linear_cross_entropy
doc: |
  `cross_entropy` of the logits that a linear head gives, which exist only a chunk at a time.
kinks: An ignored row has derivative 0, whatever its hidden state holds.
dtypes:
  I: [int32, int64]
inputs:
  hidden: T[..., K]
  weight: T[V, K]
  target: I[...]
params:
  ignore_index: int = -100
  label_smoothing: float = 0
  softcap: float = 0
  z_loss: float = 0
outputs:
  loss: float32[...]
forward: |
  logits = sum(hidden * weight, K)
  loss = cross_entropy(logits, target, ignore_index, label_smoothing, softcap, z_loss)
