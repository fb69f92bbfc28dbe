"""Keeping MLflow up with a study, from a thread of the study's own process.

The records are the truth, so a store that is slow or away never holds up training. It is tried again until the study
ends, and the next start adds whatever is still missing.
"""

import importlib
import threading
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from urine_lab.errors import without_passwords
from urine_lab.records import Study
from urine_lab.storage import digest, write_text
from urine_lab.terminal import say
from urine_lab.tracking import store_folder
from urine_lab.tracking.items import Item
from urine_lab.tracking.ledger import latest_file

if TYPE_CHECKING:
    from urine_lab.tracking.experiment import Experiment

PAUSE_SECONDS, RETRY_SECONDS = 0.2, 10
# How long an interrupted study waits for a write that is under way.
PARTING_SECONDS = 15


class Mirror:
    def __init__(self, uri: str | None, workdir: Path, study: Study) -> None:
        self.uri, self.workdir, self.study = uri, workdir, study
        self._waiting: deque[Item] = deque()
        self._experiment: Experiment | None = None
        self._thread: threading.Thread | None = None
        self._leaving = threading.Event()
        self._away = False
        self._place = "tracking.uri" if uri else store_folder(workdir)
        # Holds the version of the report that the local store has whole.
        self._stamp = store_folder(workdir) / "mirrored" / digest(study.name, study.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        if self._thread:
            self._thread.join(PARTING_SECONDS)
        if self._experiment:
            self._attempt(lambda experiment: experiment.close("KILLED"))

    def add(self, items: Iterable[Item]) -> None:
        self._waiting.extend(items)

    def follow(self) -> None:
        """Start mirroring, once the workers have something to do."""
        if not self._thread:
            importlib.import_module("urine_lab.tracking.experiment")  # large imports in two threads can deadlock
            self._stamp.unlink(missing_ok=True)
            self._thread = threading.Thread(target=self._keep_up, daemon=True)
            self._thread.start()

    def finish(
        self, folder: Path, curves: dict[str, list[tuple[int, float]]], conclusion: str, version: str, *, failed: bool
    ) -> None:
        """Add what is left, the summary and the report. `version` names the state of the records."""
        # Importing MLflow takes seconds, which a finished study need not spend.
        known = not self.uri and (store_folder(self.workdir) / "mlflow.db").exists() and self._stamp.exists()
        if known and self._stamp.read_text() == version and self._is_latest():
            return
        self._leaving.set()
        if self._thread:
            self._thread.join()
        self._stamp.unlink(missing_ok=True)

        def conclude(experiment: "Experiment") -> None:
            self._catch_up(experiment, lambda: False)
            experiment.summarise(folder, curves, conclusion)
            experiment.close("FAILED" if failed else "FINISHED")
            self._experiment = None
            if not self.uri:
                write_text(self._stamp, version)

        if not self._attempt(conclude):
            say("MLflow lacks some of this study. The same command fills it in, and trains nothing again.", "red")

    def _is_latest(self) -> bool:
        """Whether no other plan has run under this name since: it may have been killed, and need closing."""
        latest = latest_file(self.uri, self.workdir, self.study)
        return not latest.exists() or latest.read_text() == self.study.title

    def _keep_up(self) -> None:
        pause = 0.0
        while not self._leaving.wait(pause):
            reached = self._attempt(lambda experiment: self._catch_up(experiment, self._leaving.is_set))
            pause = PAUSE_SECONDS if reached else RETRY_SECONDS

    def _catch_up(self, experiment: "Experiment", should_stop: Callable[[], bool]) -> None:
        while self._waiting and not should_stop():
            experiment.log(self._waiting[0])
            self._waiting.popleft()
            self._note_contact()  # quick runs can keep it from ever catching up

    def _attempt(self, action: "Callable[[Experiment], None]") -> bool:
        from urine_lab.tracking.experiment import Experiment

        try:
            self._experiment = self._experiment or Experiment(self.uri, self.workdir, self.study)
            action(self._experiment)
        except Exception as error:  # each kind of store raises its own
            if not self._away:
                cause = " ".join(without_passwords(str(error), self.uri).split())[:200]
                say(f"MLflow at {self._place} failed: {cause}\nThe study goes on, and MLflow is tried again.", "red")
            self._experiment, self._away = None, True
            return False
        self._note_contact()
        return True

    def _note_contact(self) -> None:
        if self._away:
            say(f"MLflow at {self._place} is back.")
        self._away = False
