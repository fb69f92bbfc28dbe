"""What MLflow is told of a run or a trial."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from urine_lab.records import PREDICTIONS_FILE, Entry, History, Record, Study, Trial, run_folder

# MLflow has no status of its own for a pruned run.
_STATUS = {"finished": "FINISHED", "failed": "FAILED", "pruned": "KILLED"}
LONGEST_PARAMETER = 500


@dataclass(frozen=True)
class Content:
    started: float
    seconds: float
    params: dict[str, Any]
    metrics: dict[str, float]
    curves: dict[str, list[tuple[int, float]]]
    tags: dict[str, str]
    texts: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)


class Item(NamedTuple):
    key: str
    name: str
    status: str
    content: Callable[[], Content]  # not needed where MLflow has it already


def run_items(study: Study, folder: Path) -> Callable[[Record], list[Item]]:
    """A function that gives a record's items: equal arms share a run."""
    entries = defaultdict(list)
    for entry in study.entries():
        entries[entry.run_id].append(entry)
    return lambda record: [
        Item(entry.name, entry.name, _STATUS[record.status], partial(_run_content, entry, record, folder))
        for entry in entries[record.id]
    ]


def _run_content(entry: Entry, record: Record, folder: Path) -> Content:
    comparison, arm = entry.comparison, entry.arm
    config = arm.config | {"split": arm.config["split"] | {"index": entry.split}}
    params = {
        "arm": ", ".join(filter(None, [comparison.title, arm.name])),
        "split": entry.split,
        "data_digest": comparison.data_digest,
        **comparison.marks(),
        **dict(_flatten({key: config[key] for key in ("model", "aug", "trainer", "split", "dataset", "seed")})),
        **dict(_flatten({"budget": record.identity["budget"] or {}})),
    }
    metrics = {name: value for name, value in comparison.metrics_of(record).items() if value is not None}
    return Content(
        record.started,
        record.seconds,
        params,
        metrics | {"seconds": record.seconds},
        {f"curves/{name}": points for name, points in record.curves.items()},
        {"urine_lab.run_id": record.id},
        {"config.yaml": yaml.safe_dump(config, allow_unicode=True), "error.txt": record.error},
        [] if record.error else [run_folder(folder, record.id) / PREDICTIONS_FILE],
    )


def trial_item(trial: Trial, history: History, marks: dict[str, Any]) -> Item:
    scores = dict(zip(history.objectives, trial.values, strict=False))
    content = Content(
        trial.started,
        trial.seconds,
        {"trial": trial.number, **trial.params, **marks},
        (scores if trial.status == "finished" else {}) | {"seconds": trial.seconds},
        {f"curves/{history.objectives[0]}": trial.curve},
        {"status": trial.status},
        {"error.txt": trial.error},
    )
    name = f"trial {trial.number}"
    # With its time, since a search whose storage was replaced counts from 0 again.
    return Item(f"{name} at {trial.started:.0f}", name, _STATUS[trial.status], lambda: content)


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted parameters. Long values, and mappings of users' labels, are left to the config artifact."""
    for key, value in values.items():
        if isinstance(value, dict) and prefix != "dataset.":
            yield from _flatten(value, f"{prefix}{key}.")
        elif len(str(value)) <= LONGEST_PARAMETER:
            yield f"{prefix}{key}", value
