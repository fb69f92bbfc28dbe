# @package _global_
# Substance labels in place of shapes (Table 4 and Fig. 3; with dataset.prevalence, Table 5)
defaults:
  - nagai2022
  - override /aug: best
  - _self_

dataset: {train_on: coarse}
sweep:
  aug.n_images: [60000]
