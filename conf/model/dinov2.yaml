# The whole transformer is trained, which is slow on a CPU. model=auto and model=hybrid use it frozen.
defaults: [classifier, _self_]

backbone: vit_small_patch14_dinov2.lvd142m
size: 98  # a multiple of its patches' 14 px
max_stride: null
frozen_stride: null
lr: 0.00002
head_lr_factor: 250
