"""The data and the splits that a config asks for, each read once."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urine_lab.core.errors import UserError, counted
from urine_lab.core.storage import array_digest, digest
from urine_lab.data.locate import MANIFESTS
from urine_lab.data.notes import Note
from urine_lab.data.samples import Samples
from urine_lab.data.several_sets import load_sets
from urine_lab.data.splits import ALWAYS_TRAINED, Split, tested_sites, with_less_training
from urine_lab.data.table import CORNERS
from urine_lab.runs.origin import Origin, origin_folder
from urine_lab.study.config import Config
from urine_lab.tasks.base import Task


@dataclass(frozen=True)
class Data:
    samples: Samples
    assignments: np.ndarray  # (splits, rows)
    tuned: np.ndarray  # for each row, whether a search chose the settings on its group
    test_bed: str  # the same for data that scores the same objects in the same splits
    origin: Origin | None = None  # the model that its runs start from

    @cached_property
    def group_numbers(self) -> np.ndarray:
        return pd.factorize(self.samples.rows["group"])[0]

    def task(self, model: Task) -> Task:
        """The model as it is trained on this data."""
        task = model.suited_to(self.samples)
        return self.origin.starting(task) if self.origin else task

    def split(self, index: int) -> Split:
        if index >= len(self.assignments):
            raise UserError(
                f"split.index={index}: the splits are numbered from 0 to {len(self.assignments) - 1}. Choose one of "
                "those."
            )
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
            table = load_sets(source, self.workdir, self.workdir / ".cache")
            self._samples[kind] = config.model.samples(table, source)
        key = kind, config.split.model_dump_json(exclude={"index"}), config.tuned_on, origin_folder(config.model)
        if key not in self._divided:
            self._divided[key] = _divide(self._samples[kind], config, Origin.read(key[-1]) if key[-1] else None)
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


def _minding(origin: Origin, samples: Samples, other_patients: bool) -> Samples:
    """What the starting model has seen would flatter any score, so it stays in training."""
    seen = origin.has_seen(samples.rows, other_patients=other_patients)
    if not seen.any():
        return samples
    hint = (
        ""
        if samples.rows["digest"].isin(origin.manifest.trained_images).any()
        else " If these are other patients with the same ids, add dataset.other_patients=true."
    )
    if seen.to_numpy()[samples.particle_rows].all():
        raise UserError(
            f"model.weights={origin.given} was trained on every group of this data, so none is left to test on. "
            f"Add new specimens, or leave model.weights out.{hint}"
        )
    groups = counted(samples.rows["group"][seen].nunique(), "group")
    text = f"{origin.given} was trained on {groups} of this data, so they are used only for training.{hint}"
    return replace(
        samples, rows=samples.rows.assign(**{ALWAYS_TRAINED: seen}), notes=(Note(text, "ids"), *samples.notes)
    )


def _divide(samples: Samples, config: Config, origin: Origin | None) -> Data:
    samples = _minding(origin, samples, config.dataset.other_patients) if origin else samples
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
    if config.split.kind == "site":
        listed = ", ".join(f"split {index} tests {site}" for index, site in enumerate(tested_sites(samples.particles)))
        text = (
            f"Each site is left out in turn: {listed}. The CIs cover the variation between specimens at these sites, "
            "but not how other sites may differ."
        )
        samples = replace(samples, notes=(Note(text, "sites"), *samples.notes))
    objects = [samples.particles[column].tolist() for column in ("digest", *CORNERS, "group", "scored")]
    test_bed = digest(samples.unit, objects, array_digest(assignments))
    if (share := config.split.train_share) < 1:
        assignments = with_less_training(assignments, samples.rows, samples.particles, share, config.split.seed)
    return Data(samples, assignments, tuned, test_bed, origin)
