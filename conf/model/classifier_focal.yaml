defaults: [classifier, _self_]

loss:
  _target_: urine_lab.models.losses.FocalLoss
  gamma: 2
