# For specimens that differ in light and focus from those in training (experiments/README.md)
defaults:
  - classifier
  - _self_
  - override /aug@_global_.aug: transfer

input: levelled
