"""The MLflow mirror of a study's records. Only the study's own process writes to it."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import yaml
from filelock import FileLock

from urine_lab.records import PREDICTIONS_FILE, Entry, Record, Study, run_folder
from urine_lab.storage import digest, write_text
from urine_lab.terminal import say

if TYPE_CHECKING:
    from mlflow import MlflowClient


def store_folder(workdir: Path) -> Path:
    return workdir.absolute() / "mlruns"


def store_uri(workdir: Path) -> str:
    # The URI is decoded before it is used as a path.
    path = str(store_folder(workdir) / "mlflow.db").replace("%", "%25").replace("?", "%3F")
    return f"sqlite:///{path}"


class Mirror:
    """A study is an experiment with one parent run. Whatever a start finds missing there, it adds.

    The records are the truth, so a store that fails never stops the study.
    """

    def __init__(self, uri: str | None, workdir: Path, study: Study, folder: Path) -> None:
        self.uri, self.workdir, self.study, self.folder = uri, workdir, study, folder
        self._entries: dict[str, list[Entry]] = {}
        for entry in study.entries():
            self._entries.setdefault(entry.run_id, []).append(entry)
        self._logged: set[str] = set()
        self._running = self._broken = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._running:
            self._attempt(lambda: self._client.set_terminated(self._parent, "KILLED"))

    def log_runs(self, records: dict[str, Record]) -> None:
        def log() -> None:
            if not self._running:
                self._client.update_run(self._parent, "RUNNING")
                self._running = True
            for run_id in records.keys() - self._logged:
                for entry in self._entries[run_id]:
                    self._log_run(entry, records[run_id])
                self._logged.add(run_id)

        self._attempt(log)

    def finish(
        self, records: dict[str, Record], metrics: dict[str, float], conclusion: str, version: str, *, failed: bool
    ) -> None:
        """Add the summary and the report. `version` names the state of the records."""
        # Importing MLflow takes seconds, which a finished study need not spend.
        stamp = store_folder(self.workdir) / "mirrored" / digest(self.study.name, self.study.id)
        known = not self.uri and (store_folder(self.workdir) / "mlflow.db").exists() and stamp.exists()
        if known and not self._running and stamp.read_text() == version:
            return

        def log() -> None:
            self._log_batch(self._parent, {}, metrics, {}, max(r.started for r in records.values()))
            self._client.set_tag(self._parent, "conclusion", conclusion[:5000])
            for name in ("report.html", "runs.csv"):
                self._client.log_artifact(self._parent, str(self.folder / name))
            for name in ("figures", "tables"):
                if (self.folder / name).exists():
                    self._client.log_artifacts(self._parent, str(self.folder / name), name)
            self._client.set_terminated(self._parent, "FAILED" if failed else "FINISHED")
            self._running = False
            if not self.uri:
                write_text(stamp, version)

        self.log_runs(records)
        self._attempt(log)

    def _attempt(self, action: Callable[[], object]) -> None:
        if self._broken:
            return
        try:
            action()
        except Exception as error:  # each kind of store raises its own
            self._broken = True
            cause = " ".join(str(error).split())[:200]
            place = "tracking.uri" if self.uri else store_folder(self.workdir)
            say(f"MLflow at {place} failed: {cause}\nThe study goes on; the same command fills MLflow in later.", "red")

    @cached_property
    def _client(self) -> "MlflowClient":
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        from mlflow import MlflowClient

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        # Two processes that create the schema at once corrupt it.
        with FileLock(store_folder(self.workdir) / "schema.lock"):
            return MlflowClient(self.uri or store_uri(self.workdir))

    @cached_property
    def _experiment(self) -> str:
        # With the plan's id in its name, changed settings never land among old runs.
        name = f"{self.study.name} {self.study.id[:6]}"
        if found := self._client.get_experiment_by_name(name):
            if found.lifecycle_stage == "deleted":
                self._client.restore_experiment(found.experiment_id)
            return found.experiment_id
        artifacts = None if self.uri else (store_folder(self.workdir) / "artifacts").as_uri()
        return self._client.create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})

    @cached_property
    def _existing(self) -> dict[str | None, Any]:
        """The experiment's runs by our own key, which survives renaming in the UI."""
        found: dict[str | None, Any] = {}
        token = None
        while True:
            page = self._client.search_runs([self._experiment], page_token=token)
            found |= {run.data.tags.get("urine_lab.key"): run.info for run in page}
            if not (token := page.token):
                return found

    @cached_property
    def _parent(self) -> str:
        if "study" in self._existing:
            return self._existing["study"].run_id
        marks = {key: str(value) for key, value in self.study.comparisons[0].marks().items()}
        tags = {"urine_lab.key": "study", "command": self.study.command, **marks}
        return self._client.create_run(self._experiment, tags=tags, run_name=self.study.name).info.run_id

    def _log_run(self, entry: Entry, record: Record) -> None:
        comparison, arm = entry.comparison, entry.arm
        status, known = record.status.upper(), self._existing.get(entry.name)
        if known and known.status == status:
            return
        if known:
            run_id = known.run_id
        else:
            tags = {"urine_lab.key": entry.name, "urine_lab.run_id": record.id, "mlflow.parentRunId": self._parent}
            run_id = self._client.create_run(self._experiment, int(record.started * 1000), tags, entry.name).info.run_id

        config = arm.config | {"split": arm.config["split"] | {"index": entry.split}}
        params = {
            "arm": ", ".join(filter(None, [comparison.title, arm.name])),
            "split": entry.split,
            "data_digest": comparison.data_digest,
            **comparison.marks(),
            **dict(_flatten({key: config[key] for key in ("model", "aug", "trainer", "split", "dataset", "seed")})),
            **dict(_flatten({"budget": record.identity["budget"] or {}})),
        }
        # Parameters cannot be changed, so an attempt that was cut short keeps those that it has.
        logged = self._client.get_run(run_id).data.params if known else {}
        metrics = {name: value for name, value in comparison.metrics_of(record).items() if value is not None}
        self._log_batch(
            run_id,
            {key: value for key, value in params.items() if key not in logged},
            metrics | {"seconds": record.seconds},
            {f"curves/{name}": points for name, points in record.curves.items()},
            record.started,
        )
        self._client.log_text(run_id, yaml.safe_dump(config, allow_unicode=True), "config.yaml")
        if record.error:
            self._client.log_text(run_id, record.error, "error.txt")
        else:
            self._client.log_artifact(run_id, str(run_folder(self.folder, record.id) / PREDICTIONS_FILE))
        self._client.set_terminated(run_id, status, int((record.started + record.seconds) * 1000))

    def _log_batch(
        self,
        run_id: str,
        params: dict[str, Any],
        metrics: dict[str, float],
        curves: dict[str, list[tuple[int, float]]],
        time: float,
    ) -> None:
        from mlflow.entities import Metric, Param

        points = curves | {name: [(0, value)] for name, value in metrics.items()}
        self._client.log_batch(
            run_id,
            [Metric(_legal(name), value, int(time * 1000), step) for name in points for step, value in points[name]],
            [Param(key, str(value)) for key, value in params.items()],
        )


def _legal(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)[:250]


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted parameters. Long values, and mappings of users' labels, are left to the config artifact."""
    for key, value in values.items():
        if isinstance(value, dict) and prefix != "dataset.":
            yield from _flatten(value, f"{prefix}{key}.")
        elif len(str(value)) <= 500:
            yield _legal(f"{prefix}{key}"), value
