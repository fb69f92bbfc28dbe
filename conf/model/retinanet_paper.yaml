# Li et al. 2020. docs/papers.md lists what the paper leaves open and what we assume.
defaults:
  - retinanet
  - _self_
  - override /aug@_global_.aug: li2020

backbone: resnet50.a1_in1k
max_stride: 32
frozen_stride: null
channels: 256
head_depth: 4
normalised: false

object_size: null
level_background: false
tiles_per_photo: null

anchor_size: 32
anchor_ratios: [0.5, 1, 2]
levels: 5
anchors_per_level: 3

loss: focal
matches: 1
max_overlap: 0.5

optimizer: adam
lr: 0.0001
head_lr_factor: 1
weight_decay: 0.0005
warmup: 0
decay: false
batch_size: 8
validations: 50
keep: best

default_epochs: 50
min_steps: 1
