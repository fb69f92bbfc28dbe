# @package _global_
# That of model=classifier_transfer, as search=transfer chose it on UriSed2K
defaults:
  - /aug/all@aug
  - _self_

tuned_on: urised2k
aug:
  use:
    - skew
    - shear
    - zoom
    - rotate_random_90
    - flip_random
    - random_distortion
    - random_contrast
    - random_color
    - random_brightness
    - greyscale
    - color_cast
    - defocus
  operations:
    random_contrast: {min_factor: 0.57, max_factor: 1.57}
    greyscale: {probability: 0.5}
    color_cast: {probability: 1, magnitude: 0.26}
