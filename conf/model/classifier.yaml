task: classifier

backbone: mobilenetv2_100.ra_in1k  # any timm name, or torchvision/<name>
pretrained: true
weights: null  # a local file, in place of the download
network: null  # a _target_ that takes the place of the backbone and the head
size: auto  # 64, 96 or 160, by the crops' native size
input: rgb  # levelled shifts each crop's mean colour to grey; grey removes its colour and evens out its contrast too
max_stride: auto  # 16, or 32 from a size of 160. Later stages are dropped; null keeps the whole network.
frozen_stride: 4  # pretrained layers up to this stride, the dearest to train, keep their weights; null: none

normalise_features: true
hidden: []
dropout: 0.0

optimizer: adamw  # adam, sgd or a _target_
scheduler: null  # a _target_, in place of warmup and decay
lr: 0.002
head_lr_factor: 5
weight_decay: 0.01
warmup: 0.15  # share of the steps
decay: true  # linearly, to zero
batch_size: 16
validations: 5
loss: null  # a _target_, in place of the smoothed cross-entropy
label_smoothing: 0.1
balanced: true  # treat all classes as equally common
turns: 1  # predictions are averaged over this many of the 8 turns and flips

# The budget when trainer.steps and trainer.epochs are unset
default_epochs: 8
min_steps: 100
