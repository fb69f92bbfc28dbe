"""Keeping MLflow up with a study, from a thread of the study's own process.

The records are the truth, so a store that is slow or away never holds up training. It is tried again until the study
ends, and the next start adds whatever is still missing.
"""

import importlib
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from urine_lab.core.errors import without_passwords
from urine_lab.core.storage import digest, write_text
from urine_lab.core.terminal import say
from urine_lab.runs.records import Study
from urine_lab.tracking.items import ARM, Curves, Item
from urine_lab.tracking.ledger import latest_file
from urine_lab.tracking.store import Destination, follow_a_move, links, store_folder, studies_in

if TYPE_CHECKING:
    from urine_lab.tracking.experiment import Experiment

# Each write takes CPU time from the workers, so curves and progress are sent only this often.
PAUSE_SECONDS, PROGRESS_SECONDS, RETRY_SECONDS = 1.5, 5, 10
# How long an interrupted study waits for a write that is under way.
PARTING_SECONDS = 15


class Conclusion(NamedTuple):
    folder: Path
    curves: Curves
    text: str
    version: str  # names the state of the records
    failed: bool


class Mirror:
    def __init__(self, destination: Destination, workdir: Path, study: Study) -> None:
        self.destination, self.workdir, self.study = destination, workdir, study
        self._waiting: dict[str, Item] = {}  # the latest state of each run
        self._lock = threading.Lock()
        self._arms: set[str] = set()
        self._progress: dict[str, float] = {}
        self._shown: tuple[float, dict[str, float]] = -PROGRESS_SECONDS, {}  # when, and what
        self._experiment: Experiment | None = None
        self._thread: threading.Thread | None = None
        self._leaving = threading.Event()
        self._away = self._linked = False
        self._place = destination.name if destination.uri else store_folder(workdir)
        # Holds the version of the report that the local store has whole.
        self._stamp = store_folder(workdir) / "mirrored" / digest(study.name, study.id)

    def __enter__(self) -> Self:
        if not self.destination.gets_files:
            say(self.destination.announcement())
        follow_a_move(self.workdir)
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        if self._thread:
            self._thread.join(PARTING_SECONDS)
        if self._experiment:
            self._attempt(lambda experiment: experiment.close("KILLED"))

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            with self._lock:
                self._waiting[item.key] = item
            if item.key.startswith(ARM):
                self._arms.add(item.key)

    def show_progress(self, figures: dict[str, float]) -> None:
        # A search's count of trials must still arrive when its last runs have begun.
        self._progress = self._progress | figures

    def follow(self) -> None:
        """Start mirroring, once the workers have something to do."""
        if not self._thread:
            importlib.import_module("urine_lab.tracking.experiment")  # large imports in two threads can deadlock
            self._stamp.unlink(missing_ok=True)
            self._thread = threading.Thread(target=self._keep_up, daemon=True)
            self._thread.start()

    def finish(self, conclusion: Conclusion) -> None:
        """Add what is left, the summary and the report."""
        # Importing MLflow takes seconds, which a finished study need not spend.
        known = (
            not self.destination.uri and self._stamp.exists() and self._stamp.read_text("utf-8") == conclusion.version
        )
        if known and self._is_latest() and (experiment_id := studies_in(self.workdir).get(self.study.title)):
            self._say_links(experiment_id)
            return
        self._leaving.set()
        if self._thread:
            self._thread.join()
        self._stamp.unlink(missing_ok=True)

        def conclude(experiment: "Experiment") -> None:
            self._catch_up(experiment, lambda: False)
            experiment.show_progress(self._progress)
            experiment.summarise(conclusion.folder, conclusion.curves, conclusion.text, self._arms)
            experiment.close("FAILED" if conclusion.failed else "FINISHED")
            self._experiment = None
            if not self.destination.uri:
                write_text(self._stamp, conclusion.version)
            self._say_links(experiment.id)

        if not self._attempt(conclude):
            say(
                "Some of this study could not be logged to MLflow. Run the same command again to log the rest; "
                "nothing will be retrained.",
                "red",
            )

    def _say_links(self, experiment_id: str) -> None:
        if pages := links(experiment_id, self.destination.uri):
            where = "MLflow" if self.destination.uri else "MLflow, while `urine-lab ui` runs in the workdir"
            say("\n".join([f"{where}:", *(f"  {name}: {link}" for name, link in pages.items())]))

    def _is_latest(self) -> bool:
        """Whether no other plan has run under this name since: it may have been killed, and need closing."""
        latest = latest_file(self.destination.uri, self.workdir, self.study)
        return not latest.exists() or latest.read_text("utf-8") == self.study.title

    def _keep_up(self) -> None:
        pause = 0.0
        while not self._leaving.wait(pause):
            reached = self._attempt(lambda experiment: self._catch_up(experiment, self._leaving.is_set))
            pause = PAUSE_SECONDS if reached else RETRY_SECONDS

    def _catch_up(self, experiment: "Experiment", should_stop: Callable[[], bool]) -> None:
        with self._lock:
            keys = list(self._waiting)
        for key in keys:
            if should_stop():
                return
            if time.monotonic() - self._shown[0] > PROGRESS_SECONDS and (figures := self._progress) != self._shown[1]:
                experiment.show_progress(figures)
                self._shown = time.monotonic(), figures
            experiment.log(item := self._waiting[key])
            with self._lock:
                if self._waiting[key] is item:
                    del self._waiting[key]
            self._note_contact()  # quick runs can keep it from ever catching up

    def _attempt(self, action: "Callable[[Experiment], None]") -> bool:
        from urine_lab.tracking.experiment import Experiment

        try:
            self._experiment = self._experiment or Experiment(self.destination, self.workdir, self.study)
            if not self._linked and not self._leaving.is_set():  # `finish` prints them too
                self._linked = True
                self._say_links(self._experiment.id)
            action(self._experiment)
        except Exception as error:  # each kind of store raises its own
            if not self._away:
                cause = " ".join(without_passwords(str(error), self.destination.uri).split())[:200]
                say(f"MLflow at {self._place} failed: {cause}\nThe study goes on, and MLflow is tried again.", "red")
            self._experiment, self._away = None, True
            return False
        self._note_contact()
        return True

    def _note_contact(self) -> None:
        if self._away:
            say(f"MLflow at {self._place} is back.")
        self._away = False
