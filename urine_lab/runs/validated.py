"""How well a saved model did on validation data, class by class."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from urine_lab.core.errors import UserError
from urine_lab.runs.records import STUDY_FILE, Record, Study, read_record, run_folder


class Validated(BaseModel):
    recall: float
    precision: float
    support: int


def pooled(runs: Iterable[Mapping[str, Any]]) -> dict[str, Validated]:
    """From the `per_class` figures of runs. A class without validation objects is left out."""
    by_class: dict[str, list[tuple[float, float, float]]] = {}
    for figures in (run["val"] for run in runs):
        for name, support in figures["support"].items():
            if support:
                by_class.setdefault(name, []).append((figures["recall"][name], figures["precision"][name], support))
    return {
        name: Validated(
            recall=sum(recall * support for recall, _, support in own) / (total := sum(row[2] for row in own)),
            precision=sum(precision * support for _, precision, support in own) / total,
            support=round(total),
        )
        for name, own in by_class.items()
    }


def same_settings(one: Record, other: Record) -> bool:
    return all(
        one.identity.get(key) == other.identity.get(key)
        for key in ("model", "aug", "callbacks", "trainer", "seed", "data")
    )


def from_study(folder: Path, run_id: str) -> dict[str, Validated] | None:
    """For a bundle that does not hold these figures itself, but lies in its study's folder."""
    with suppress(UserError, FileNotFoundError, KeyError):
        if record := read_record(run_folder(folder, run_id)):
            return pooled([record.per_class])
        if (refit := read_record(folder / "refit")) and refit.id == run_id:
            for arm in Study.read(folder / STUDY_FILE).comparisons[0].arms:
                records = (read_record(run_folder(folder, own)) for own in arm.runs.values())
                if (first := next(records)) and same_settings(first, refit):
                    return pooled(own.per_class for own in (first, *records) if own and own.status == "finished")
    return None
