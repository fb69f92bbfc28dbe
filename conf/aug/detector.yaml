# That of model=retinanet. Size tells cells apart, so nothing here changes it.
defaults: [all, _self_]

use: [rotate_random_90, flip_random, random_contrast, random_color, random_brightness, defocus, noise]
# Wide ranges, since another microscope may show the same cells far fainter and softer
operations:
  random_contrast: {probability: 0.8, min_factor: 0.3, max_factor: 1.5}
  random_color: {probability: 0.6, min_factor: 0.0, max_factor: 1.5}
  defocus: {probability: 0.4, max_sigma: 1.3}
  noise: {probability: 0.5, max_deviation: 4}
