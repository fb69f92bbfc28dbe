# The detector paper's: geometry, noise, contrast and brightness
defaults: [all, _self_]

use: [zoom, rotate_random_90, flip_random, random_contrast, random_brightness, noise]
