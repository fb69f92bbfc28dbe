# @package _global_
defaults: [custom, _self_]

search:
  space:
    model.backbone: choice(mobilenetv2_100.ra_in1k, efficientnet_b0.ra_in1k, resnet18.a1_in1k)
    model.size: auto  # the default size, a third less and a third more
    model.default_epochs: choice(8, 12, 16)  # unless the command line sets the length
    model.lr: tag(log, interval(5e-4, 5e-3))
    model.turns: choice(1, 8)
    aug: choice(flips, best)
