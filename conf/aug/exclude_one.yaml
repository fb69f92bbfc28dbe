# All operations, then each one left out
defaults: [all, _self_]

arms: exclude_one
