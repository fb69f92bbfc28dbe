"""A worker's side: it takes one run after another, and keeps the study informed."""

import gc
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from threadpoolctl import threadpool_limits

from urine_lab.records import Record
from urine_lab.runner import Run, execute
from urine_lab.tasks.base import PrunedError, Watch


@dataclass(frozen=True)
class Work:
    run: Run
    folder: Path
    bundle_folder: Path | None = None
    trial: int | None = None  # the study judges a trial's run after each validation


class Validation(NamedTuple):
    fraction: float
    scores: dict[str, float]


class Channel(Protocol):
    """In come (work, threads) and verdicts. Out go fractions done, validations, and a record or an OSError."""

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

    def ask(fraction: float, scores: dict[str, float]) -> None:
        if work.trial is not None and fraction < 1:
            _or_exit(channel.send, Validation(fraction, scores))
            if not _or_exit(channel.recv):
                raise PrunedError

    report(0.0)
    while True:
        work, threads = _or_exit(channel.recv)
        torch.set_num_threads(threads)
        outcome: Record | OSError
        try:
            with threadpool_limits(threads):
                outcome = execute(work.run, work.folder, device, work.bundle_folder, Watch(report, ask))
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
