# @package _global_
# Six fine-tuned networks, tested on 20% (Table 2)
defaults:
  - override /model: finetune_paper

dataset: {metric: accuracy}
split: {count: 1, shares: [7, 1, 2]}
sweep:
  model.backbone:
    - efficientnet_b0.ra_in1k
    - torchvision/alexnet
    - torchvision/shufflenet_v2_x1_0
    - torchvision/googlenet
    - mobilenetv2_100.ra_in1k
    - resnet50.a1_in1k
