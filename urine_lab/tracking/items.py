"""What MLflow is told of an arm, a run or a trial."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from urine_lab.runs.records import PREDICTIONS_FILE, Arm, Comparison, Entry, History, Record, Study, Trial, run_folder
from urine_lab.tracking.file_names import names_files
from urine_lab.tracking.views import KIND

# MLflow has no status of its own for a pruned run.
_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED"}
RUNNING = "RUNNING"
ARM = "arm: "  # how the key of an arm begins
LONGEST_PARAMETER = 500

Curves = Mapping[str, list[tuple[int, float]]]


@dataclass(frozen=True)
class Content:
    started: float | None = None
    seconds: float | None = None
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)

    def without_files(self, hide: Callable[[str], str]) -> "Content":
        params = {key: hide(value) if key == "arm" else value for key, value in self.params.items()}
        # An arm's name may still hold a slash, as that of a config in a folder does.
        params = {key: value for key, value in params.items() if key == "arm" or not names_files(key, value)}
        tags = {key: hide(value) for key, value in self.tags.items()}
        return Content(self.started, self.seconds, params, self.metrics, self.curves, tags)


class Item(NamedTuple):
    key: str
    name: str
    status: str
    content: Callable[[], Content]  # not needed where MLflow has it already
    arm: "Item | None" = None  # that it lies beneath; None: beneath the study


class RunItems:
    """A run has an item for each arm that it is in: equal arms share a run."""

    def __init__(self, study: Study, folder: Path) -> None:
        self._folder = folder
        self._entries = defaultdict(list)
        for entry in study.entries():
            self._entries[entry.run_id].append(entry)

    def under_way(self, run_id: str, identity: dict[str, Any], started: float, curves: Curves) -> list[Item]:
        def content(entry: Entry) -> Content:
            return Content(started, None, _params(entry, identity), {}, _named(curves), _tags(run_id))

        return [self._item(entry, RUNNING, partial(content, entry)) for entry in self._entries.get(run_id, ())]

    def ended(self, record: Record) -> list[Item]:
        status = _STATUS[record.status]
        return [self._item(entry, status, partial(self._content, entry, record)) for entry in self._entries[record.id]]

    def _item(self, entry: Entry, status: str, content: Callable[[], Content]) -> Item:
        return Item(entry.name, entry.name, status, content, arm_item(entry.comparison, entry.arm, RUNNING, {}))

    def _content(self, entry: Entry, record: Record) -> Content:
        metrics = {name: value for name, value in entry.comparison.metrics_of(record).items() if value is not None}
        about = {
            f"urine_lab.{tag}": record.environment.get(key)
            for tag, key in (("version", "urine-lab"), ("commit", "commit"))
        }
        return Content(
            record.started,
            record.seconds,
            _params(entry, record.identity),
            metrics | {"seconds": record.seconds},
            _named(record.curves),
            _tags(record.id) | {tag: value for tag, value in about.items() if value},
            {"config.yaml": yaml.safe_dump(entry.config, allow_unicode=True), "error.txt": record.error},
            [] if record.error else [run_folder(self._folder, record.id) / PREDICTIONS_FILE],
        )


def arm_item(comparison: Comparison, arm: Arm, status: str, figures: Mapping[str, Any]) -> Item:
    """`figures` is its row of the report's table of arms."""
    name = _arm_name(comparison, arm)

    def content() -> Content:
        known = {key: value for key, value in figures.items() if isinstance(value, float) and not math.isnan(value)}
        # A narrow column would show a difference of 5.55e-17 as 5.55.
        metrics = {key: round(value, 6) for key, value in known.items()}
        tags = {KIND: "arm", "metric": comparison.metric}
        tags |= {key: figures[key] for key in ("against", "verdict")} if "difference" in metrics else {}
        return Content(params=_arm_params(comparison, arm, arm.config), metrics=metrics, tags=tags)

    return Item(ARM + name, name, status, content)


def trial_item(trial: Trial, history: History, marks: dict[str, Any], *, running: bool = False) -> Item:
    # Under a name of its own, since a mean over folds is not to be sorted among single runs' scores.
    scores = {f"trial/{name}": value for name, value in zip(history.objectives, trial.values, strict=False)}
    scores |= {f"trial/{name}": value for name, value in trial.metrics.items()}
    content = Content(
        trial.started,
        trial.seconds,
        {"trial": trial.number, **trial.params, **marks},
        {} if running else (scores if trial.status == "finished" else {}) | {"seconds": trial.seconds},
        {f"trial/curves/{history.objectives[0]}": trial.curve},
        {KIND: "trial", "status": "running" if running else trial.status},
        {"error.txt": trial.error},
    )
    name = f"trial {trial.number}"
    # With its time, since a search whose storage was replaced counts from 0 again.
    return Item(f"{name} at {trial.started:.0f}", name, RUNNING if running else _STATUS[trial.status], lambda: content)


def _arm_name(comparison: Comparison, arm: Arm) -> str:
    return ", ".join(filter(None, [comparison.title, arm.name]))


def _arm_params(comparison: Comparison, arm: Arm, config: dict[str, Any]) -> dict[str, Any]:
    groups = ("model", "aug", "trainer", "callbacks", "split", "dataset", "seed")
    params = {
        "arm": _arm_name(comparison, arm),
        "data_digest": comparison.data_digest,
        **comparison.marks(),
        **dict(_flatten({key: config[key] for key in groups if key in config})),
    }
    return {key: value for key, value in params.items() if key != "split.index"}


def _params(entry: Entry, identity: dict[str, Any]) -> dict[str, Any]:
    budget = dict(_flatten({"budget": identity["budget"] or {}}))
    place = {"split": entry.split, "split.index": entry.split}
    return _arm_params(entry.comparison, entry.arm, entry.config) | place | budget


def _tags(run_id: str) -> dict[str, str]:
    return {KIND: "split", "urine_lab.run_id": run_id}


def _named(curves: Curves) -> Curves:
    return {f"curves/{name}": points for name, points in curves.items()}


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted parameters. Long values, and mappings of users' labels, are left to the config artifact."""
    for key, value in values.items():
        if isinstance(value, dict) and prefix != "dataset.":
            yield from _flatten(value, f"{prefix}{key}.")
        elif len(str(value)) <= LONGEST_PARAMETER and (value is not None or key != "_target_"):
            yield f"{prefix}{key}", value
