"""Scoring a fitted model on a run's held-out rows. Whatever is fitted here is fitted on validation data."""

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
from urine_lab.data.photos import Photos
from urine_lab.data.table import CORNERS
from urine_lab.metrics import classification, detection
from urine_lab.metrics.calibration import fit_temperature, probabilities
from urine_lab.tasks.base import Fitted, Job, Task

TIMED_ROUNDS = 7
TIMED_CROPS = 16


class Scored(NamedTuple):
    fields: dict[str, Any]  # of the record
    predictions: pd.DataFrame


def score(fitted: Fitted, job: Job[Any], test: np.ndarray) -> Scored:
    """The runs of a search have no test rows."""
    partitions = {name: rows for name, rows in {"val": job.val, "test": test}.items() if len(rows)}
    return (_score_photos if isinstance(job.data, Photos) else _score_crops)(fitted, job, partitions)


def _plain(table: pd.DataFrame, classes: pd.Index) -> dict[str, Any]:
    return json.loads(table.set_index(classes).to_json(double_precision=15))


def _score_crops(fitted: Fitted, job: Job[Crops], partitions: dict[str, np.ndarray]) -> Scored:
    crops = job.data
    scores = {name: fitted.score_rows(rows) for name, rows in partitions.items()}
    if not all(np.isfinite(values).all() for values in scores.values()):
        raise FloatingPointError("the model's scores are not finite")
    temperature = fit_temperature(scores["val"], crops.targets[job.val])

    classes = pd.Index(crops.scored_classes)
    metrics: dict[str, float] = {}
    by_class, tables = {}, []
    for name, positions in partitions.items():
        rows = crops.rows.iloc[positions]
        truth = classes.get_indexer(pd.Index(rows["scored"]))
        # Rounded as the file will hold them, so that figures made from it agree with these.
        chances = probabilities(scores[name], temperature, crops.scored_as).round(8)
        metrics |= {f"{name}_{metric}": value for metric, value in classification.overall(truth, chances).items()}
        by_class[name] = _plain(classification.per_class(truth, chances), classes)
        described = rows[["image", *CORNERS, "group"]].assign(
            partition=name, label=rows["scored"], predicted=classes[chances.argmax(axis=1)]
        )
        tables.append(described.join(pd.DataFrame(chances, index=rows.index, columns="p_" + classes)))
    fields = {"metrics": metrics, "per_class": by_class, "temperature": temperature}
    return Scored(fields, pd.concat(tables).reset_index(names="crop"))


def _score_photos(fitted: Any, job: Job[Photos], partitions: dict[str, np.ndarray]) -> Scored:
    photos, classes = job.data, pd.Index(job.data.scored_classes)
    found: dict[str, detection.Detections] = {name: fitted.score_rows(rows) for name, rows in partitions.items()}
    thresholds = found["val"].best_thresholds()

    metrics: dict[str, float] = {}
    by_class, tables = {}, []
    for name, detections in found.items():
        table = detections.per_class(thresholds)
        metrics |= {f"{name}_{metric}": value for metric, value in detection.overall(table).items()}
        by_class[name] = _plain(table, classes)
        rows = detections.outcomes().rename(columns={"label": "class"})
        rows.insert(1, "image", photos.rows["image"].to_numpy()[rows["photo"]])
        rows.insert(2, "partition", name)
        rows.insert(3, "label", classes[rows["class"]])
        rows["kept"] = (rows["score"] >= thresholds[rows["class"]]) & (rows["outcome"] != "missed")
        tables.append(rows.sort_values("photo", kind="stable"))
    metrics["anchor_coverage"] = fitted.geometry.coverage(photos.extents(job.train))
    metrics["ms_per_image"] = _time_photos(fitted.detect, job)
    fields = {
        "metrics": metrics,
        "per_class": by_class,
        "thresholds": dict(zip(classes, thresholds.tolist(), strict=True)),
        "trusted_score": found["val"].trusted_score(),
        "confusion": found["test"].confusion(thresholds).tolist() if "test" in found else [],
    }
    return Scored(fields, pd.concat(tables))


def _milliseconds(calls: list[Callable[[], object]]) -> float:
    spans = []
    for call in calls:
        start = time.perf_counter()
        call()
        spans.append(time.perf_counter() - start)
    return 1000 * statistics.median(spans)


def _time_photos(detect: Callable[..., object], job: Job[Photos]) -> float:
    """From a decoded photo to its boxes."""
    photos = job.data
    shown = ((photos.picture(photos.rows["image"][at]), photos.zooms[at]) for at in job.val[:TIMED_ROUNDS])
    return _milliseconds([partial(detect, *photo) for photo in shown])


def time_crops(task: Task, fitted: Fitted, job: Job[Crops]) -> float:
    """Milliseconds from a decoded crop to its scores. A saved copy is timed, since a fitted model may use caches."""
    with tempfile.TemporaryDirectory(dir=job.cache) as folder:
        fitted.save(Path(folder))
        classify = task.load(Path(folder), len(job.data.trained_classes))
    row = job.data.rows.iloc[job.val[0]]
    windows = np.tile(row[WINDOW].to_numpy(float), (TIMED_CROPS, 1))
    particles = particles_in(job.data.picture(row["image"]), windows, windows[:, 2:] - windows[:, :2])
    return _milliseconds([partial(classify, particles)] * TIMED_ROUNDS) / TIMED_CROPS
