"""The data and the splits that a config asks for, each read once."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urine_lab.core.errors import UserError
from urine_lab.core.storage import array_digest, digest
from urine_lab.data.loading import load_table
from urine_lab.data.locate import MANIFESTS
from urine_lab.data.samples import Samples
from urine_lab.data.splits import Split, with_less_training
from urine_lab.data.table import CORNERS
from urine_lab.study.config import Config


@dataclass(frozen=True)
class Data:
    samples: Samples
    assignments: np.ndarray  # (splits, rows)
    tuned: np.ndarray  # for each row, whether a search chose the settings on its group
    test_bed: str  # the same for data that scores the same objects in the same splits

    @cached_property
    def group_numbers(self) -> np.ndarray:
        return pd.factorize(self.samples.rows["group"])[0]

    def split(self, index: int) -> Split:
        if index >= len(self.assignments):
            raise UserError(f"split.index={index}: this split= has 0 to {len(self.assignments) - 1}.")
        return Split.of(self.assignments[index])


class DataSets:
    def __init__(self, workdir: Path) -> None:
        self.workdir = workdir
        self._samples: dict[Any, Samples] = {}
        self._divided: dict[Any, Data] = {}

    def of(self, config: Config) -> Data:
        source = config.model.source(config.dataset)
        kind = source.model_dump_json(), config.model.unit
        if kind not in self._samples:
            table = load_table(source, self.workdir, self.workdir / ".cache")
            self._samples[kind] = config.model.samples(table, source)
        key = kind, config.split.model_dump_json(exclude={"index"}), config.tuned_on
        if key not in self._divided:
            self._divided[key] = _divide(self._samples[kind], config)
        return self._divided[key]

    def suited(self, config: Config) -> Config:
        """With values in place of the model's settings that follow from the data."""
        return config.model_copy(update={"model": config.model.suited_to(self.of(config).samples)})


def _seen_by_searches(rows: pd.DataFrame, config: Config) -> pd.Series:
    """`tuned_on` holds digests of images, and the names of data sets on which a preset was searched."""
    seen = rows["digest"].isin(words := (config.tuned_on or "").split())
    for name in (word for word in words if not re.fullmatch("[0-9a-f]{16}", word)):
        if (path := MANIFESTS / f"{name}-searched.txt").is_file():
            own = rows["digest"].isin(path.read_text().split())
            # Another copy of the set may have other pixels, and then nothing tells which photos were seen.
            seen |= own if own.any() else config.dataset.name == name
    return seen


def _divide(samples: Samples, config: Config) -> Data:
    rows = samples.rows
    tuned = rows["group"].isin(rows["group"][_seen_by_searches(rows, config)]).to_numpy()
    if config.split.kind == "held_out":
        if not tuned.any():
            raise UserError(
                f"split=held_out tests the groups that a search set aside, but no search saw {samples.root}. "
                "Use split=repeated."
            )
        samples = replace(samples, rows=rows.assign(partition=np.where(tuned, "train", "test")))
    assignments = samples.divide(config.split)
    objects = [samples.particles[column].tolist() for column in ("digest", *CORNERS, "group", "scored")]
    test_bed = digest(samples.unit, objects, array_digest(assignments))
    if (share := config.split.train_share) < 1:
        assignments = with_less_training(assignments, samples.rows, samples.particles, share, config.split.seed)
    return Data(samples, assignments, tuned, test_bed)
