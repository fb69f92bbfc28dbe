"""Workers that are processes on this machine."""

import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from urine_lab.execution.processes import context
from urine_lab.execution.workers import WorkerLostError
from urine_lab.runs.runner import MEMORY_ADVICE
from urine_lab.tasks.training import Slot

REPORT_SECONDS = 0.5


class LocalWorker:
    started = True

    def __init__(self, slot: Slot) -> None:
        self._line, theirs = context.Pipe()
        self.connections: list[Connection] = [self._line]
        self._process = context.Process(target=_serve, args=(theirs, slot.device))
        self._process.start()
        theirs.close()

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # `receive` will tell
            self._line.send(message)

    def receive(self) -> Any:
        try:
            return self._line.recv() if self._line.poll() else None
        except (EOFError, OSError) as error:
            self._process.join()
            code = self._process.exitcode
            raise WorkerLostError(f"A worker died (exit code {code}); if memory ran out, {MEMORY_ADVICE}.") from error

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._line.close()


def _serve(connection: Connection, device: str) -> None:
    from urine_lab.execution.worker_loop import serve  # with Lightning, which the study's own process does without

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study's own process handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    serve(connection, device, REPORT_SECONDS)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
