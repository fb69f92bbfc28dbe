"""Experiments on urine-sediment micrographs that are scored on unseen specimens."""

import os

# Set before any of these libraries is imported: images and usage stay on the machine.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# PyTorch's threads spin while they wait for each other. By default they do it for so long that one other busy
# program slows a run fifty times.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
