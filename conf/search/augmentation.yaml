# @package _global_
# Each operation's probability and strength
defaults:
  - custom
  - _self_
  - override /aug: all

search:
  n_trials: 100
  space:
    aug.operations.skew.probability: interval(0, 1)
    aug.operations.skew.magnitude: interval(0.05, 0.5)
    aug.operations.shear.probability: interval(0, 1)
    aug.operations.shear.max_degrees: range(2, 26)
    aug.operations.zoom.probability: interval(0, 1)
    aug.operations.zoom.max_factor: interval(1.05, 1.5)
    aug.operations.rotate_random_90.probability: interval(0, 1)
    aug.operations.flip_random.probability: interval(0, 1)
    aug.operations.random_crop.probability: interval(0, 1)
    aug.operations.random_crop.side_fraction: interval(0.65, 0.98)
    aug.operations.random_distortion.probability: interval(0, 1)
    aug.operations.random_distortion.magnitude: interval(0.01, 0.08)
    aug.operations.random_contrast.probability: interval(0, 1)
    aug.operations.random_contrast.min_factor: interval(0.3, 1)
    aug.operations.random_contrast.max_factor: interval(1, 2)
    aug.operations.random_color.probability: interval(0, 1)
    aug.operations.random_color.min_factor: interval(0, 1)
    aug.operations.random_color.max_factor: interval(1, 2)
    aug.operations.random_brightness.probability: interval(0, 1)
    aug.operations.random_brightness.min_factor: interval(0.5, 1)
    aug.operations.random_brightness.max_factor: interval(1, 1.5)
    aug.operations.greyscale.probability: interval(0, 1)
