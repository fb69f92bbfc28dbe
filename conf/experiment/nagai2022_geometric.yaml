# @package _global_
# Skew, crop and zoom, at three pool sizes
defaults:
  - nagai2022
  - override /aug: geometric
