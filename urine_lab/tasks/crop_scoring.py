"""Scoring a classifier on a run's held-out crops. Its temperature is fitted on validation data."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from urine_lab.data.crops import WINDOW, Crops, particles_in
from urine_lab.data.table import CORNERS
from urine_lab.metrics import classification
from urine_lab.metrics.brier import skill_scores
from urine_lab.metrics.calibration import fit_temperature, probabilities

TIMED_ROUNDS = 7
TIMED_CROPS = 16


class Scored(NamedTuple):
    fields: dict[str, Any]  # of the record
    predictions: pd.DataFrame


def as_plain(table: pd.DataFrame, classes: pd.Index) -> dict[str, Any]:
    return json.loads(table.set_index(classes).to_json(double_precision=15))


def score_crops(score_rows: Callable[[np.ndarray], Any], crops: Crops, partitions: dict[str, np.ndarray]) -> Scored:
    scores = {name: np.asarray(score_rows(rows)) for name, rows in partitions.items()}
    if not all(np.isfinite(values).all() for values in scores.values()):
        raise FloatingPointError("the model's scores are not finite")
    temperature = fit_temperature(scores["val"], crops.targets[partitions["val"]])

    classes = pd.Index(crops.scored_classes)
    metrics: dict[str, float] = {}
    by_class, tables = {}, []
    for name, positions in partitions.items():
        rows = crops.rows.iloc[positions]
        truth = classes.get_indexer(pd.Index(rows["scored"]))
        # Rounded as the file will hold them, so that figures made from it agree with these.
        chances = probabilities(scores[name], temperature, crops.scored_as).round(8)
        overall = classification.overall(truth, chances) | skill_scores(truth, chances)
        metrics |= {f"{name}_{metric}": value for metric, value in overall.items()}
        by_class[name] = as_plain(classification.per_class(truth, chances), classes)
        described = rows[["image", *CORNERS, "group"]].assign(
            partition=name, label=rows["scored"], predicted=classes[chances.argmax(axis=1)]
        )
        tables.append(described.join(pd.DataFrame(chances, index=rows.index, columns="p_" + classes)))
    fields = {"metrics": metrics, "per_class": by_class, "temperature": temperature}
    return Scored(fields, pd.concat(tables).reset_index(names="crop"))


def milliseconds(calls: list[Callable[[], object]]) -> float:
    spans = []
    for call in calls:
        start = time.perf_counter()
        call()
        spans.append(time.perf_counter() - start)
    return 1000 * statistics.median(spans)


def time_crops(
    save: Callable[[Path], None],
    load: Callable[[Path, int], Callable[..., object]],
    crops: Crops,
    position: int,
    cache: Path,
) -> float:
    """Milliseconds from a decoded crop to its scores. A saved copy is timed, since a fitted model may use caches."""
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        save(Path(folder))
        classify = load(Path(folder), len(crops.trained_classes))
    row = crops.rows.iloc[position]
    windows = np.tile(row[WINDOW].to_numpy(float), (TIMED_CROPS, 1))
    particles = particles_in(crops.picture(row["image"]), windows, windows[:, 2:] - windows[:, :2])
    return milliseconds([partial(classify, particles)] * TIMED_ROUNDS) / TIMED_CROPS
