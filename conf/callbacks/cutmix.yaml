cutmix:
  _target_: urine_lab.tasks.callbacks.CutMix
  alpha: 1.0
  probability: 0.5
