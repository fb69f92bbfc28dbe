# Stands in for Hydra's joblib launcher, which need not be installed: a study has local workers of its own.
_target_: hydra_plugins.hydra_joblib_launcher.joblib_launcher.JoblibLauncher
n_jobs: -1  # as trainer.workers; -1: one for each core
