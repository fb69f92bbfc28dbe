mixup:
  _target_: urine_lab.tasks.callbacks.Mixup
  alpha: 0.2
  probability: 1.0
