"""A trained model with all that it needs to predict. Loading one runs no code from its files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from pydantic import Field, TypeAdapter
from safetensors import SafetensorError, safe_open

from urine_lab.data.crops import cut_window, windows_around
from urine_lab.data.images import decode, upright_rgb
from urine_lab.data.table import CORNERS
from urine_lab.errors import UserError
from urine_lab.metrics.calibration import probabilities
from urine_lab.models.weights import WEIGHTS_FILE
from urine_lab.records import MANIFEST_FILE, DamagedError, Stored
from urine_lab.storage import atomic
from urine_lab.tasks.base import Fitted, Particles, Task
from urine_lab.tasks.registry import AnyTask

AT_ONCE = 32


class Manifest(Stored):
    run_id: str
    model: dict[str, Any]
    scored_as: dict[str, str]  # each trained class, in the order of the model's outputs, and what it is reported as
    temperature: float
    margin: float | None  # None for a model of ready crops
    pixel_size: float | None
    synthetic: bool
    # So that a later evaluation can leave out what the model has seen.
    trained_images: list[str]
    trained_groups: list[str]
    thresholds: dict[str, float] = Field(default_factory=dict)  # a detector's, for each reported class


def save_bundle(folder: Path, manifest: Manifest, fitted: Fitted) -> None:
    with atomic(folder) as scratch:
        scratch.mkdir()
        fitted.save(scratch)
        manifest.write(scratch / MANIFEST_FILE)


def holds_run(folder: Path, run_id: str) -> bool:
    """Whether a whole bundle of this run is there."""
    try:
        with safe_open(folder / WEIGHTS_FILE, "numpy"):
            return Manifest.read(folder / MANIFEST_FILE).run_id == run_id
    except (FileNotFoundError, SafetensorError, DamagedError):
        return False


class Bundle:
    def __init__(self, folder: str | Path) -> None:
        """Open a study's folder, or the `model` folder in it."""
        places = [place for place in (Path(folder), Path(folder, "model")) if (place / MANIFEST_FILE).exists()]
        if not places:
            raise UserError(f"{folder} holds no model. Give the folder of a finished study, such as outputs/try.")
        self.manifest = Manifest.read(places[0] / MANIFEST_FILE)
        self.classes = sorted(set(self.manifest.scored_as.values()))
        task: Task = TypeAdapter(AnyTask).validate_python(self.manifest.model)
        self.detects = task.unit == "photo"
        self._score = task.load(places[0], len(self.manifest.scored_as))

    def classify(
        self,
        image: str | Path,
        boxes: Sequence[Sequence[float]] | np.ndarray | None = None,
        pixel_size: float | None = None,
    ) -> pd.DataFrame:
        """Class probabilities, with a row for each (xmin, ymin, xmax, ymax) box, or one for a ready crop.

        Give `pixel_size` where it differs from that of the training data.
        """
        manifest = self.manifest
        if self.detects:
            raise UserError("This model is a detector. Use its `detect`.")
        if boxes is None and manifest.margin is not None:
            raise UserError(f"This model was trained on boxes. Give the boxes of the particles in {image}.")
        photo = decode(Path(image))
        corners = np.array([(0, 0, *photo.size)] if boxes is None else boxes, dtype=float).reshape(-1, 4)
        corners = corners.clip(0, photo.size * 2)
        extents = (corners[:, 2:] - corners[:, :2]) * self._zoom(pixel_size) * (manifest.pixel_size or 1)
        if not (extents > 0).all():
            raise UserError(f"A box in {image} is empty or outside it. Give xmin, ymin, xmax, ymax in pixels.")
        windows = windows_around(corners, np.array(photo.size), manifest.margin)

        scores = np.empty((len(windows), len(manifest.scored_as)))
        for start in range(0, len(windows), AT_ONCE):
            part = slice(start, start + AT_ONCE)
            scores[part] = self._score(particles_in(photo, windows[part], extents[part]))
        return pd.DataFrame(probabilities(scores, manifest.temperature, manifest.scored_as), columns=self.classes)

    def detect(
        self, image: str | Path | Image.Image, pixel_size: float | None = None, min_score: float | None = None
    ) -> pd.DataFrame:
        """A row of `label`, `score` and corners for each particle in a photo, the surest first.

        Each class has its threshold from validation, unless `min_score` gives one for all.
        """
        if not self.detects:
            raise UserError("This model classifies crops. To find particles, train one with model=retinanet.")
        photo = upright_rgb(image) if isinstance(image, Image.Image) else decode(Path(image))
        found = self._score(photo, self._zoom(pixel_size))
        labels = np.array(list(self.manifest.scored_as.values()))[found[:, 5].astype(int)]
        thresholds = [self.manifest.thresholds[label] for label in labels] if min_score is None else min_score
        kept = found[:, 4] >= thresholds
        return pd.DataFrame(
            {"label": labels[kept], "score": found[kept, 4], **dict(zip(CORNERS, found[kept, :4].T, strict=True))}
        )

    def _zoom(self, pixel_size: float | None) -> float:
        if not pixel_size:
            return 1
        if not self.manifest.pixel_size:
            raise UserError("This model's training data gave no pixel size, so it cannot use one. Leave it out.")
        return pixel_size / self.manifest.pixel_size


def particles_in(photo: Image.Image, windows: np.ndarray, extents: np.ndarray) -> Particles:
    return Particles(lambda side: np.stack([cut_window(photo, window, side) for window in windows]), extents)
