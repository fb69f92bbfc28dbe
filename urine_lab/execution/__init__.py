"""Where runs are trained: local processes, or Slurm jobs."""
