# @package _global_
# From the crystal paper's best augmentation, towards one that holds under another specimen's light and focus
defaults:
  - custom
  - _self_
  - override /aug: best

aug:
  use: [skew, shear, zoom, rotate_random_90, rotate, flip_random, random_distortion, random_contrast, random_color,
        random_brightness, greyscale, color_cast, defocus, noise]
  operations:  # so that the first trial is aug=best
    rotate: {probability: 0}
    color_cast: {probability: 0}
    defocus: {probability: 0}
    noise: {probability: 0}

search:
  short_run: null  # strong augmentation learns slowly
  pruner: {min_resource: 2, reduction_factor: 2}
  space:
    model.input: choice(rgb, levelled, grey)
    aug.operations.rotate.probability: choice(0, 0.5)
    aug.operations.greyscale.probability: choice(0.1, 0.5)
    aug.operations.color_cast.probability: choice(0, 0.5, 1)
    aug.operations.color_cast.magnitude: interval(0.05, 0.4)
    aug.operations.defocus.probability: choice(0, 0.3, 0.6)
    aug.operations.noise.probability: choice(0, 0.5)
    aug.operations.random_contrast.min_factor: interval(0.3, 0.9)
    aug.operations.random_contrast.max_factor: interval(1.1, 2)
