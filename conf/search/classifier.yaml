# @package _global_
defaults: [custom, _self_]

search:
  space:
    model.lr: tag(log, interval(2e-4, 1e-2))
    model.head_lr_factor: tag(log, interval(1, 20))
    model.weight_decay: tag(log, interval(1e-4, 0.3))
    model.label_smoothing: interval(0, 0.2)
    model.dropout: interval(0, 0.4)
    model.size: range(48, 97, 16)
    model.frozen_stride: choice(4, 8)
