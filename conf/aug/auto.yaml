# That of the fine-tuned candidate of model=auto
defaults: [flips, _self_]
