defaults: [classifier, _self_]

backbone: resnet18.a1_in1k
