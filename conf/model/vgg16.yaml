# Nagai et al. 2022. docs/papers.md lists what the paper leaves open and what we assume.
defaults: [classifier, _self_]

backbone: vgg16_bn
pretrained: false
size: 60
max_stride: 32
frozen_stride: null

normalise_features: false
hidden: [512]
dropout: 0.5

lr: 0.01
head_lr_factor: 1
weight_decay: 0
warmup: 0
decay: false
batch_size: 2048
label_smoothing: 0
balanced: false
