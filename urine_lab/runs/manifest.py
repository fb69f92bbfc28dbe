"""What a bundle knows besides its weights."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from urine_lab.core.code import OURS, code_of_targets
from urine_lab.core.parts import TARGET, targets_in
from urine_lab.data.crops import WINDOW
from urine_lab.data.samples import Unit
from urine_lab.data.table import CORNERS
from urine_lab.features.appearance import ClassAppearance, describe, fit_appearances
from urine_lab.metrics import background
from urine_lab.metrics.calibration import TRUSTED
from urine_lab.runs.records import Stored
from urine_lab.runs.validated import Validated

if TYPE_CHECKING:
    from urine_lab.tasks.base import Job, Task

# Around a detector's boxes, for their appearance
DETECTOR_MARGIN = 0.15
FIELD_SIDE = 600
SIZE_SPREADS = 0.15, 0.3  # the least, since few specimens show little of a class's range, and the most


class Manifest(Stored):
    run_id: str
    model: dict[str, Any]
    scored_as: dict[str, str]  # each trained class, in the order of the model's outputs, and what it is reported as
    temperature: float
    margin: float | None  # None for a model of ready crops
    pixel_size: float | None
    synthetic: bool
    trained_images: list[str]  # so that a later evaluation can leave out what the model has seen
    tested_images: list[str] = Field(default_factory=list)  # which have labels, and must stay out of training
    trained_groups: list[str] | None = None  # digests of ids, in bundles up to 0.2.0
    thresholds: dict[str, float] = Field(default_factory=dict)  # a detector's, for each reported class
    trusted_score: float = TRUSTED  # below it, a person should look
    estimates_scale: bool = False  # whether photos of an unknown scale are resized; before 0.4.0 they were not
    log_sizes: dict[str, tuple[float, float]] = Field(default_factory=dict)  # a detector's: median and spread by class
    photo_sizes: list[tuple[int, int]] = Field(default_factory=list)  # a detector's, of its training photos
    appearance: list[ClassAppearance] = Field(default_factory=list)
    field_side: float = FIELD_SIDE  # an image with a longer side is a whole field, not a crop
    exported: bool = False  # whether its networks are ONNX files
    stretched: bool = True  # whether oblong crops were stretched to a square, as they were up to 0.2.0
    cameras: dict[str, int] | None = None  # the white of each; None where each photo was scaled by itself
    started_from: str | None = None  # the run whose model it was trained further from
    arm: str | None = None  # of a sweep
    arm_runs: str | None = None  # a digest of that arm's runs, which ties the model to its study
    validated: dict[str, Validated] | None = None

    files: list[str] = Field(default_factory=list)  # that its task has saved
    version: str = ""  # of Urine Lab
    unit: Unit | None = None  # what it is given: crops, or whole photos
    own_code: dict[str, str] = Field(default_factory=dict)  # a digest of each module of a user's that it needs

    @property
    def detects(self) -> bool:
        return self.unit == "photo" if self.unit else bool(self.thresholds)

    @property
    def large_class(self) -> str | None:
        return max(self.log_sizes, key=lambda label: sum(self.log_sizes[label]), default=None)

    def pass_thresholds(self, boxes: pd.DataFrame) -> np.ndarray:
        return boxes["score"].to_numpy() >= [self.thresholds[label] for label in boxes["label"]]

    def shareable(self) -> Self:
        """Without ids: those of patients can be found from their digests by counting."""
        return self.model_copy(update={"trained_groups": None})


def own_code_of(settings: dict[str, Any]) -> dict[str, str]:
    """Of the parts that make predictions. A loss or an optimiser only trains."""
    parts = {key: value for key, value in settings.items() if key in (TARGET, "network", "blocks", "candidates")}
    return {top: code for top, code in code_of_targets(targets_in(parts)).items() if top != OURS}


def trained_ids(job: "Job[Any]") -> list[str]:
    seen = job.data.rows.iloc[np.concatenate([job.train, job.val])]
    return sorted({*seen["group"], *seen["own_id"]})


def photo_sizes_of(photos: pd.DataFrame) -> list[tuple[int, int]]:
    """For each photo, with the longer side first, since a camera may be turned."""
    return [(max(sides), min(sides)) for sides in photos[["width", "height"]].to_numpy(int).tolist()]


def log_sizes_of(extents: np.ndarray, labels: np.ndarray) -> dict[str, tuple[float, float]]:
    sizes = pd.Series(np.log(extents).mean(axis=1)).groupby(labels)
    return {str(label): (own.median(), np.clip(own.std(ddof=0), *SIZE_SPREADS)) for label, own in sizes}


def manifest_of(run_id: str, task: "Task", job: "Job[Any]", calibration: dict[str, Any], **details: Any) -> Manifest:
    data, rows = job.data, np.concatenate([job.train, job.val])
    seen = data.rows.iloc[rows]
    crops, pixel_size = data.as_crops(DETECTOR_MARGIN), data.model_pixel_size(rows)
    rows = np.flatnonzero(np.isin(data.particle_rows, rows))

    particles = crops.rows.iloc[rows]
    corners, windows = particles[CORNERS].to_numpy(), particles[WINDOW].to_numpy()
    extents = (corners[:, 2:] - corners[:, :2]) * (particles[["pixel_size"]].to_numpy() if pixel_size else 1)
    measurements = describe(crops.pixels(background.SIDE, job.cache)[rows], extents)
    largest = (windows[:, 2:] - windows[:, :2]).max()
    field_side = np.clip(FIELD_SIDE, 1.1 * largest, 2 * largest)
    if crops.margin is not None:
        field_side = min(field_side, 0.9 * seen[["width", "height"]].max(axis=1).min())
    return Manifest(
        run_id=run_id,
        model=task.model_dump(mode="json"),
        unit=data.unit,
        own_code=own_code_of(task.model_dump()),
        scored_as=data.scored_as,
        margin=crops.margin,
        pixel_size=pixel_size,
        trained_images=sorted(seen["digest"].unique()),
        stretched=False,
        estimates_scale=True,
        log_sizes=log_sizes_of(extents, particles["scored"].to_numpy()) if data.unit == "photo" else {},
        photo_sizes=sorted(set(photo_sizes_of(seen))) if data.unit == "photo" else [],
        cameras=dict(data.depths.cameras),
        appearance=fit_appearances(measurements, particles["trained"].to_numpy()),
        field_side=field_side,
        temperature=calibration.get("temperature", 1),
        thresholds=calibration.get("thresholds", {}),
        trusted_score=calibration.get("trusted_score") or TRUSTED,
        **details,
    )
