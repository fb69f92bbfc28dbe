# Our pipeline for unseen specimens, chosen on validation folds (docs/hybrid.md)
defaults: [hybrid_paper, _self_]

blocks:
  network:
    backbone: vit_small_patch14_dinov2.lvd142m
    size: 98
    output: layers
    layers: [3, 5, 7]
    keep: null
  lbp: null
  size: {kind: size, keep: null, weight: 5}

classifier: logistic
