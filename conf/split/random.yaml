# Ignores groups, as many papers do, and so leaks. Add split.folds=true for cross-validation.
defaults: [repeated, _self_]

kind: random
