defaults:
  - _self_
  - dataset: synthetic
  - split: repeated
  - aug: flips
  - model: classifier
  - trainer: default
  - callbacks: null
  - search: null
  - experiment: null
  - override hydra/sweeper: study
  - override hydra/help: urine_lab
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

study: null  # the folder under outputs/; null: named after the data, the model and the augmentation
workdir: .
seed: 0  # of the initial weights, the sample order and the augmentation; split.seed is that of the splits
reuse: true  # false: train every run of this study, although another study has finished it
callbacks: {}  # Lightning callbacks, each under a name and with a _target_
tracking:
  uri: null  # an MLflow server; null: MLFLOW_TRACKING_URI, or else SQLite under mlruns/
sweep: null  # {option: [values]} to sweep with -m, unless the command line sets the option
tuned_on: null  # digests of the images on which a search chose these settings; its winner.yaml fills this in

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${workdir}/outputs  # Slurm's logs go under it
  job:
    name: urine-lab
