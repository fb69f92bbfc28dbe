# On smaller photos, for quick training and prediction
defaults: [retinanet, _self_]

object_size: 13
