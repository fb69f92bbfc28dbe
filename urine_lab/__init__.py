"""Experiments on urine-sediment micrographs that are scored on unseen specimens."""

import os
from typing import TYPE_CHECKING, Any

from urine_lab.core.errors import UserError
from urine_lab.core.version import __version__

if TYPE_CHECKING:
    from urine_lab.api import build, load, run

__all__ = ["UserError", "__version__", "build", "load", "run"]

# Set before any of these libraries is imported: images and usage stay on the machine.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# PyTorch's threads spin while they wait for each other. By default they do it for so long that one other busy
# program slows a run fifty times.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def __getattr__(name: str) -> Any:
    """Late, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'urine_lab' has no attribute '{name}'")
    from urine_lab import api

    return getattr(api, name)
