# Nagai et al. 2022
defaults: [vgg16, _self_]

backbone: legacy_xception
max_stride: null
hidden: []
batch_size: 1536
