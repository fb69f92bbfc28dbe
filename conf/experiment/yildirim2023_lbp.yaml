# @package _global_
# LBP alone, with six classifiers (Table 4)
defaults: [yildirim2023, _self_]

model:
  blocks: {network: null}
