# The three that the crystal paper found to gain from a larger pool
defaults: [all, _self_]

use: [skew, random_crop, zoom]
