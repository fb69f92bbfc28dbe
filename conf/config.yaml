defaults:
  - _self_
  - dataset: synthetic
  - split: repeated
  - aug: all
  - model: classifier
  - trainer: default
  - experiment: null
  - override hydra/sweeper: study
  - override hydra/help: urine_lab
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

study: null  # the folder under outputs/; null: named after the data, the model and the augmentation
workdir: .
seed: 0  # of the initial weights, the sample order and the augmentation; split.seed is that of the splits
tracking:
  uri: null  # an MLflow server; null: SQLite under mlruns/
sweep: null  # {option: [values]} to sweep with -m, unless the command line sets the option

hydra:
  output_subdir: null
  run:
    dir: .
