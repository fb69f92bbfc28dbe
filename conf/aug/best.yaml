# The crystal paper's best: all but random_crop
defaults: [all, _self_]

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
