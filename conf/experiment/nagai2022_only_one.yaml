# @package _global_
# Each operation alone, at three pool sizes (Fig. 1a and 1c)
defaults:
  - nagai2022
  - override /aug: only_one
