# The best of a few strong models, or their average, chosen on folds of each run's own training data (docs/auto.md)
defaults:
  - classifier@candidates.fine_tuned
  - _self_
  - override /aug@_global_.aug: auto

task: auto
folds: 3
most_per_group: 60  # limit on training crops per class and group, so that no specimen dominates a class; null: no limit
default_time: 5m  # for each run, when trainer.max_time, trainer.steps and trainer.epochs are unset
order: [frozen_levelled, frozen, fine_tuned, frozen_turned]  # earlier candidates get their share of the time first

# Set a candidate to null to leave it out.
candidates:
  frozen: &frozen
    task: hybrid
    blocks:
      network: &network
        kind: network
        backbone: vit_small_patch14_dinov2.lvd142m
        pretrained: true
        weights: null
        size: auto
        input: rgb
        output: layers
        layers: auto
        class_token: true
        turns: 1
        keep: null
        weight: 1
      size: {kind: size, keep: null, weight: 5}
    criterion: MIQ
    views: 1
    classifier: logistic
    classifiers:
      logistic: {C: 0.03, class_weight: balanced, max_iter: 1000}

  # Removes the background's colour, which can identify the specimen, and gives the particle's size less weight
  frozen_levelled:
    <<: *frozen
    blocks:
      network: {<<: *network, input: levelled, class_token: false}
      size: {kind: size, keep: null, weight: 1}
    classifiers:
      logistic: {C: 0.01, class_weight: balanced, max_iter: 1000}

  frozen_turned:
    <<: *frozen
    blocks:
      network: {<<: *network, turns: 4}
      size: {kind: size, keep: null, weight: 5}

  fine_tuned:
    input: levelled
    turns: 8
    min_steps: 500
    default_epochs: 4
