# @package _global_
defaults:
  - custom
  - _self_
  - override /model: retinanet

search:
  n_trials: 20
  space:
    model.lr: tag(log, interval(3e-4, 6e-3))
    model.weight_decay: tag(log, interval(1e-3, 0.3))
    model.object_size: choice(13, 19, 26)
    model.background_share: interval(0.1, 0.5)
    model.matches: range(3, 10)
    model.max_overlap: interval(0.3, 0.6)
