"""A worker's side: it takes one run after another, and keeps the study informed."""

import gc
import math
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

import torch
from threadpoolctl import threadpool_limits

from urine_lab.execution.messages import Learnt
from urine_lab.runs.records import Record
from urine_lab.runs.runner import execute
from urine_lab.tasks.study_callbacks import Progress


class Channel(Protocol):
    """In comes (work, threads). Out go fractions done, curves, and a record or an OSError."""

    def send(self, message: Any, /) -> None: ...

    def recv(self) -> Any: ...


def serve(channel: Channel, device: str, report_seconds: float) -> None:
    """Until the study has gone."""
    reported = -math.inf

    def report(fraction: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > report_seconds:
            reported = time.monotonic()
            _or_exit(channel.send, fraction)

    report(0.0)
    while True:
        work, threads = _or_exit(channel.recv)
        torch.set_num_threads(threads)
        progress = Progress(report, lambda curves: _or_exit(channel.send, Learnt(curves)))
        outcome: Record | OSError
        try:
            with threadpool_limits(threads):
                outcome = execute(work.run, work.folder, device, work.bundle_folder, [progress])
        except OSError as error:
            outcome = error
        _or_exit(channel.send, outcome)
        gc.collect()  # a trainer and its module refer to each other, and would keep their tensors


def _or_exit(call: Callable[..., Any], *arguments: object) -> Any:
    """A study that has gone is no failure of the run."""
    try:
        return call(*arguments)
    except (EOFError, ConnectionError, FileNotFoundError):
        sys.exit()
