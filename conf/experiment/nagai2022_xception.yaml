# @package _global_
# Xception on substance labels (Fig. 4)
defaults:
  - nagai2022_substances
  - override /model: xception
