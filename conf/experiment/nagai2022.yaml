# @package _global_
# Each operation left out, at three pool sizes (Fig. 1b, 1d and 2, Table 3)
defaults:
  - override /aug: exclude_one
  - override /model: vgg16
  - override /split: nagai

dataset: {metric: accuracy}
trainer: {epochs: 50}  # an assumption
sweep:
  aug.n_images: [4000, 20000, 60000]
