# That of model=retinanet. Size tells cells apart, so nothing here changes it.
defaults: [all, _self_]

use: [rotate_random_90, flip_random, random_contrast, random_color, random_brightness, noise]
