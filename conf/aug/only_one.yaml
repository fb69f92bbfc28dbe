# No operation, then each one alone
defaults: [all, _self_]

arms: only_one
