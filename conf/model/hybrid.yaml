# Our pipeline for unseen specimens, chosen on validation folds (docs/hybrid.md)
defaults: [hybrid_paper, _self_]

blocks:
  network:
    backbone: vit_small_patch14_dinov2.lvd142m
    size: auto  # 98, 154 or 224, by the crops' native size
    output: layers
    layers: auto  # deeper ones with a larger size
    keep: null
  lbp: null
  size: {kind: size, keep: null, weight: 5}

classifier: logistic
