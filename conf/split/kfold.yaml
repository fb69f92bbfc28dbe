# Each group is tested once. Validation groups come from the other folds, by the first two shares.
defaults: [repeated, _self_]

kind: kfold
count: 5
shares: [7, 1, 2]
folds: true
