# @package _global_
# Six networks' logits, with six classifiers (Table 3)
defaults: [yildirim2023, _self_]

model:
  blocks: {lbp: null}
sweep:
  model.blocks.network.backbone:
    - efficientnet_b0.ra_in1k
    - torchvision/alexnet
    - torchvision/shufflenet_v2_x1_0
    - torchvision/googlenet
    - mobilenetv2_100.ra_in1k
    - resnet50.a1_in1k
