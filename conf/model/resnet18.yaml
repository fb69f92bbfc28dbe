defaults: [classifier, _self_]

backbone: resnet18.a1_in1k
lr: 0.004
