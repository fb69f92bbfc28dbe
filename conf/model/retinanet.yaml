# Our detector, chosen on UMID's validation photos (docs/detector.md)
defaults:
  - override /aug@_global_.aug: detector

task: detector

backbone: mobilenetv2_100.ra_in1k  # a timm network with stages at strides 8 to max_stride
pretrained: true
weights: null
network: null  # a _target_ that takes the backbone's place
max_stride: 16
frozen_stride: 4
channels: 48  # of the pyramid and the heads
head_depth: 1
normalised: true  # batch normalisation in the pyramid, and heads that start at full strength

object_size: 19  # photos are scaled so that the smallest class is about this many pixels across; null: not scaled
level_background: true  # shifts each photo's background to grey
tiles_per_photo: 12  # in an epoch; null: whole photos
size: 96  # the least side of a tile, which grows to hold the large particles
background_share: 0.25  # of the tiles, which are cut anywhere; the others hold a particle

# null: fitted to the training boxes
anchor_size: null
anchor_ratios: null
anchors_per_level: 2  # for each ratio
levels: 2  # at least

loss: quality  # focal, or a _target_
matches: 5  # anchors for each box
max_overlap: 0.45  # of two boxes that overlap more, of whatever class, the one with the higher score stays

optimizer: adamw
scheduler: null
lr: 0.003
head_lr_factor: 2
weight_decay: 0.01
warmup: 0.05
min_warmup_steps: 20  # with a shorter warm-up, one large update can stop the heads from learning for good
decay: true
batch_size: 16
validations: 5
keep: last  # or best, by validation mAP50

# The budget when trainer.steps, trainer.epochs and trainer.max_time are unset
default_epochs: 15
min_steps: 600
