# @package _global_
# RetinaNet on one 7:3 split by photo, which leaks where a patient has several
defaults:
  - override /model: retinanet_paper
  - override /split: random

split: {count: 1}
