# The fine-tuned networks of Yildirim et al. 2023. Momentum 0.9 and the weight decay are assumptions.
defaults:
  - classifier
  - _self_
  - override /aug@_global_.aug: none

backbone: resnet50.a1_in1k
size: 224
max_stride: null
frozen_stride: null
normalise_features: false

optimizer: sgd
lr: 0.001
head_lr_factor: 1
weight_decay: 0.0001
warmup: 0
decay: false
batch_size: 16
label_smoothing: 0
balanced: false
