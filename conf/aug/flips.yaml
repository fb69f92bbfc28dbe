# The default: the best on validation folds of three real sets (experiments/README.md)
defaults: [all, _self_]

use: [rotate_random_90, flip_random]
