# Validates and keeps a moving average of the weights
ema:
  _target_: pytorch_lightning.callbacks.EMAWeightAveraging
  decay: 0.95  # for runs of some hundred steps; raise it for longer ones
