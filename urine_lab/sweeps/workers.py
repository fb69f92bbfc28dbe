"""Long-lived processes that take the next run as soon as they are free."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, MutableSequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Self

import torch
from threadpoolctl import threadpool_limits

from urine_lab.records import Record
from urine_lab.runner import Run, execute, record_failure
from urine_lab.sweeps.processes import context
from urine_lab.tasks.hardware import Slot

TICK_SECONDS = 0.25


@dataclass(frozen=True)
class Work:
    run: Run
    folder: Path
    bundle_folder: Path | None = None


class Workers:
    def __init__(self, slots: list[Slot]) -> None:
        self.slots = slots
        self._progress: Any = context.Array("d", len(slots), lock=False)
        self._processes: dict[int, tuple[Any, Connection]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        for number in list(self._processes):
            self._stop(number)

    @property
    def progress(self) -> float:
        """The finished fractions of the runs under way, added up."""
        return sum(self._progress)

    def run(self, works: Iterable[Work], *, all_cores: bool = False) -> Iterator[Record | None]:
        """Yield each record as its run ends, and None now and then while waiting."""
        waiting = deque(works)
        busy: dict[int, tuple[Work, float]] = {}
        threads = sum(slot.threads for slot in self.slots) if all_cores else self.slots[0].threads
        ended: list[Record | None] = []
        while waiting or busy:
            for number in range(len(self.slots)):
                if waiting and number not in busy:
                    busy[number] = (waiting.popleft(), time.time())
                    self._send(number, busy[number][0], threads)
            # Only now, so that no worker idles while the caller handles a record.
            yield from ended or [None]
            ready = wait([self._processes[number][1] for number in busy], TICK_SECONDS)
            ended = [self._receive(n, *busy.pop(n)) for n in list(busy) if self._processes[n][1] in ready]
        yield from ended

    def _send(self, number: int, work: Work, threads: int) -> None:
        if number in self._processes and not self._processes[number][0].is_alive():
            self._stop(number)
        if number not in self._processes:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, self.slots[number].device, self._progress, number))
            process.start()
            theirs.close()
            self._processes[number] = (process, ours)
        self._processes[number][1].send((work, threads))

    def _receive(self, number: int, work: Work, started: float) -> Record:
        self._progress[number] = 0
        try:
            return self._processes[number][1].recv()
        except (EOFError, OSError):
            code = self._stop(number)
            advice = "If memory ran out, lower trainer.workers or trainer.micro_batch."
            return record_failure(work.run, work.folder, started, f"Its process died (exit code {code}). {advice}")

    def _stop(self, number: int) -> int:
        process, connection = self._processes.pop(number)
        process.kill()
        process.join()
        connection.close()
        return process.exitcode


def _serve(connection: Connection, device: str, progress: MutableSequence[float], number: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study's own process handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    def report(fraction: float) -> None:
        progress[number] = fraction

    while True:
        try:
            work, threads = connection.recv()
        except EOFError:
            return
        torch.set_num_threads(threads)
        with threadpool_limits(threads):
            connection.send(execute(work.run, work.folder, device, work.bundle_folder, report))
        gc.collect()  # a trainer and its module refer to each other, and would keep their tensors


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
