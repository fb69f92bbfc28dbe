# @package _global_
# For specimens that differ in light and focus from those in training (experiments/README.md)
defaults:
  - /model/classifier@model
  - _self_
  - override /aug@aug: transfer

tuned_on: urised2k
model:
  input: levelled
