"""Scoring a detector on a run's held-out photos. Its thresholds are fitted on validation data."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from urine_lab.data.photos import Photos
from urine_lab.data.table import CORNERS
from urine_lab.metrics.detection import Detections, overall
from urine_lab.tasks.base import Job
from urine_lab.tasks.crop_scoring import TIMED_ROUNDS, Scored, as_plain, milliseconds


def detections(job: Job[Photos], found: dict[int, np.ndarray]) -> Detections:
    """What was found in some photos, beside what is in them, by scored class."""
    photos = job.data
    frame = pd.DataFrame(np.concatenate(list(found.values())), columns=[*CORNERS, "score", "label"])
    frame["photo"] = np.repeat(list(found), [len(rows) for rows in found.values()])
    frame["label"] = np.array(list(photos.scored_as.values()))[frame["label"].astype(int)]
    regions = photos.regions(job.train, "scored")
    return Detections.of(frame, regions[regions["photo"].isin(found)], pd.Index(photos.scored_classes), len(found))


def score_photos(found: dict[str, Detections], photos: Photos) -> Scored:
    classes, thresholds = pd.Index(photos.scored_classes), found["val"].best_thresholds()
    metrics: dict[str, float] = {}
    by_class, tables = {}, []
    for name, own in found.items():
        table = own.per_class(thresholds)
        metrics |= {f"{name}_{metric}": value for metric, value in overall(table).items()}
        by_class[name] = as_plain(table, classes)
        rows = own.outcomes().rename(columns={"label": "class"})
        rows.insert(1, "image", photos.rows["image"].to_numpy()[rows["photo"]])
        rows.insert(2, "partition", name)
        rows.insert(3, "label", classes[rows["class"]])
        rows["kept"] = (rows["score"] >= thresholds[rows["class"]]) & (rows["outcome"] != "missed")
        tables.append(rows.sort_values("photo", kind="stable"))
    fields = {
        "metrics": metrics,
        "per_class": by_class,
        "thresholds": dict(zip(classes, thresholds.tolist(), strict=True)),
        "trusted_score": found["val"].trusted_score(thresholds),
        "confusion": found["test"].confusion(thresholds).tolist() if "test" in found else [],
    }
    return Scored(fields, pd.concat(tables))


def time_photos(detect: Callable[..., object], job: Job[Photos]) -> float:
    """Milliseconds from a decoded photo to its boxes."""
    photos = job.data
    shown = ((photos.picture(photos.rows["image"][at]), photos.zooms[at]) for at in job.val[:TIMED_ROUNDS])
    return milliseconds([partial(detect, *photo) for photo in shown])
