"""Where worker processes come from. This module is light, so that it can be used before the heavy imports."""

import gc
import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver

import psutil

context = multiprocessing.get_context("forkserver")


@contextmanager
def preloading(wanted: bool) -> Iterator[None]:
    """Import the training stack once, beside the planning, for all workers to share."""
    if wanted:
        context.set_forkserver_preload(["urine_lab.execution.preload"])
        forkserver.ensure_running()
    try:
        yield
    finally:
        # Left alone it would finish its imports first, and hold up whoever reads our output.
        for child in psutil.Process().children():
            if child.status() != psutil.STATUS_ZOMBIE and "multiprocessing.forkserver" in " ".join(child.cmdline()):
                child.kill()


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Keep the garbage collector off the millions of objects that imports make: it slows them by a third."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
