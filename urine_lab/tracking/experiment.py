"""One study's experiment in an MLflow store: a parent run, and a child for each item."""

import logging
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from urine_lab.bundle import copy_for_sharing
from urine_lab.records import MANIFEST_FILE, Study
from urine_lab.storage import atomic, write_text
from urine_lab.tracking import sqlite_uri, store_folder, store_uri
from urine_lab.tracking.items import Item
from urine_lab.tracking.ledger import Ledger, Logged, latest_file, ledger_file

# Our own name for a run, which survives renaming in the UI
KEY, PARENT = "urine_lab.key", "study"

logging.getLogger("mlflow").setLevel(logging.ERROR)
# The mirror tries again by itself, and a study should not end with minutes of waiting.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


class Experiment:
    def __init__(self, uri: str | None, workdir: Path, study: Study) -> None:
        """Connect, close what an earlier start left running, and mark the parent as running."""
        self.client = _connect(uri, workdir)
        experiment = self._find_or_create(study, None if uri else (store_folder(workdir) / "artifacts").as_uri())
        self.id = experiment.experiment_id
        self.ledger = Ledger(ledger_file(uri, workdir, experiment))
        # Others may write to a server, and anyone may clear a store.
        if uri or not self.ledger.whole or not self._is_there(PARENT):
            runs = (run for run in self._search(self.id, "") if KEY in run.data.tags)
            self.ledger.rewrite({run.data.tags[KEY]: Logged(run.info.run_id, run.info.status) for run in runs})

        # Changed settings make a new experiment, so the one before may hold a killed start too.
        latest = latest_file(uri, workdir, study)
        before = self.client.get_experiment_by_name(latest.read_text()) if latest.exists() else None
        if before and before.experiment_id != self.id:
            self._close_leftovers(before.experiment_id, Ledger(ledger_file(uri, workdir, before)))
        self._close_leftovers(self.id, self.ledger)
        write_text(latest, study.title)

        marks = {key: str(value) for key, value in study.comparisons[0].marks().items()}
        self.parent = self._open(PARENT, study.name, None, {"command": study.command, **marks})
        self.client.update_run(self.parent, "RUNNING")

    def _find_or_create(self, study: Study, artifacts: str | None) -> Any:
        if found := self.client.get_experiment_by_name(study.title):
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return found
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return self.client.get_experiment(self.client.create_experiment(study.title, artifacts, tags))

    def _search(self, experiment_id: str, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs([experiment_id], condition, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _close_leftovers(self, experiment_id: str, ledger: Ledger) -> None:
        for run in list(self._search(experiment_id, "attributes.status = 'RUNNING'")):
            if KEY in run.data.tags:
                if ledger.whole:
                    ledger.note(run.data.tags[KEY], run.info.run_id, "RUNNING")
                self.client.set_terminated(run.info.run_id, "KILLED")

    def _is_there(self, key: str) -> bool:
        known = self.ledger.runs.get(key)
        return bool(known and self.client.search_runs([self.id], f"attributes.run_id = '{known.run_id}'"))

    def _open(self, key: str, name: str, started: float | None, tags: dict[str, str]) -> str:
        """The id of the run under this key, which is made unless it is there."""
        if self._is_there(key):
            return self.ledger.runs[key].run_id
        run = self.client.create_run(self.id, int((started or time.time()) * 1000), {KEY: key, **tags}, name)
        self.ledger.note(key, run.info.run_id, "RUNNING")
        return run.info.run_id

    def log(self, item: Item) -> None:
        known = self.ledger.runs.get(item.key)
        if known and known.status == item.status:
            return
        content = item.content()
        run_id = self._open(item.key, item.name, content.started, {"mlflow.parentRunId": self.parent})
        # Parameters cannot be changed, so an attempt that was cut short keeps those that it has.
        logged = self.client.get_run(run_id).data.params if known else {}
        self.client.log_batch(
            run_id,
            _points(content.curves | {name: [(0, value)] for name, value in content.metrics.items()}, content.started),
            [Param(_legal(key), str(value)) for key, value in content.params.items() if _legal(key) not in logged],
            [RunTag(*tag) for tag in content.tags.items()],
        )
        for name, text in content.texts.items():
            if text:
                self.client.log_text(run_id, text, name)
        for path in content.files:
            self.client.log_artifact(run_id, str(path))
        self.client.set_terminated(run_id, item.status, int((content.started + content.seconds) * 1000))
        self.ledger.note(item.key, run_id, item.status)

    def summarise(self, folder: Path, curves: dict[str, list[tuple[int, float]]], conclusion: str) -> None:
        # The report's time, so that a second attempt repeats the first one's points instead of adding to them.
        self.client.log_batch(self.parent, _points(curves, (folder / "report.html").stat().st_mtime))
        self.client.set_tag(self.parent, "conclusion", conclusion[:5000])
        for name in ("report.html", "runs.csv", "trials.csv", "experiment/winner.yaml"):
            if (folder / name).exists():
                self.client.log_artifact(self.parent, str(folder / name))
        for name in ("figures", "tables"):
            if (folder / name).exists():
                self.client.log_artifacts(self.parent, str(folder / name), name)
        if (folder / "model" / MANIFEST_FILE).exists():
            with tempfile.TemporaryDirectory() as scratch:
                copy_for_sharing(folder / "model", Path(scratch, "model"))
                self.client.log_artifacts(self.parent, str(Path(scratch, "model")), "model")

    def close(self, status: str) -> None:
        self.client.set_terminated(self.parent, status)


def _connect(uri: str | None, workdir: Path) -> MlflowClient:
    if uri:
        return MlflowClient(uri)
    path = store_folder(workdir) / "mlflow.db"
    # Neither a second process nor a kill may meet the schema half made.
    with FileLock(store_folder(workdir) / "schema.lock"):
        if not path.exists():
            with atomic(path) as scratch:
                MlflowClient(sqlite_uri(scratch))
    return MlflowClient(store_uri(workdir))


def _points(curves: dict[str, list[tuple[int, float]]], when: float) -> list[Metric]:
    return [Metric(_legal(name), value, int(when * 1000), step) for name in curves for step, value in curves[name]]


def _legal(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)[:250]
