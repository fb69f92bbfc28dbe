use:  # the crystal paper's 11
  - skew
  - shear
  - zoom
  - rotate_random_90
  - flip_random
  - random_crop
  - random_distortion
  - random_contrast
  - random_color
  - random_brightness
  - greyscale
arms: null  # exclude_one, only_one or screen: a study over the operations in `use`
backend: torch  # or augmentor
n_images: null  # a fixed pool of this many images; null draws fresh ones at every step

# The crystal paper's table of parameters was not available to us: these values are assumptions.
operations:
  skew: {probability: 0.5, magnitude: 0.2}  # a corner moves outwards by up to this share of the side
  shear: {probability: 0.5, max_degrees: 10}
  zoom: {probability: 0.5, min_factor: 1.0, max_factor: 1.2}
  rotate_random_90: {probability: 0.75}
  flip_random: {probability: 0.5}
  random_crop: {probability: 0.5, side_fraction: 0.85}
  random_distortion: {probability: 0.5, grid: 4, magnitude: 0.03}  # a node's shift, as a share of the side
  random_contrast: {probability: 0.5, min_factor: 0.7, max_factor: 1.3}
  random_color: {probability: 0.5, min_factor: 0.7, max_factor: 1.3}
  random_brightness: {probability: 0.5, min_factor: 0.8, max_factor: 1.2}
  greyscale: {probability: 0.1}
  # Beyond that paper
  rotate: {probability: 0.5, max_degrees: 45}  # with the quarter turns, that is any angle
  color_cast: {probability: 0.5, magnitude: 0.15}  # each channel gains or loses up to this share
  defocus: {probability: 0.3, max_sigma: 1.5}  # in pixels of the network's input
  noise: {probability: 0.5, max_deviation: 6}  # in grey levels
