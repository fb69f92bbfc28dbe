defaults: [classifier, _self_]

backbone: convnext_tiny.fb_in22k_ft_in1k
frozen_stride: 8
lr: 0.0002
head_lr_factor: 25
