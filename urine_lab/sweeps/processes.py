"""Where worker processes come from. This module is light, so that it can be used before the heavy imports."""

import multiprocessing
from multiprocessing import forkserver

context = multiprocessing.get_context("forkserver")


def start_preloading() -> None:
    """Import the training stack once, beside the planning, for all workers to share."""
    context.set_forkserver_preload(
        ["urine_lab.sweeps.workers", "urine_lab.tasks.classifier_module", "urine_lab.tasks.hybrid_module"]
    )
    forkserver.ensure_running()
