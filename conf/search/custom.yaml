# @package _global_
# Every search starts from these values. Here the space comes from the command line alone.
search:
  space: {}  # {option: a range in Hydra's grammar}
  n_trials: 30  # in all, however often the search is started
  max_time: null  # in all, such as 2h; no trial begins after it
  folds: 3
  objective: null  # a val_ column of runs.csv to maximise; null: the Brier skill score, or a detector's mAP50
  # The pruner first judges a trial by a short run with this share of its steps; null: by its first fold
  short_run: 0.25
  second_objective: null  # ms_per_image gives a Pareto front, and prunes nothing
  sampler: {_target_: optuna.samplers.TPESampler}
  pruner: {_target_: optuna.pruners.SuccessiveHalvingPruner, min_resource: 1, reduction_factor: 4}  # null: none
  seed: 0
  storage: null  # an Optuna storage URL; null: SQLite in the study's folder
