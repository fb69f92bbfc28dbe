"""A trained model with all that it needs to classify. Loading one runs no code from its files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from pydantic import TypeAdapter

from urine_lab.data.crops import cut_window, windows_around
from urine_lab.data.images import decode
from urine_lab.errors import UserError
from urine_lab.metrics.calibration import probabilities
from urine_lab.records import MANIFEST_FILE, Stored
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


def save_bundle(folder: Path, manifest: Manifest, fitted: Fitted) -> None:
    with atomic(folder) as scratch:
        scratch.mkdir()
        fitted.save(scratch)
        manifest.write(scratch / MANIFEST_FILE)


class Bundle:
    def __init__(self, folder: str | Path) -> None:
        """Open a study's folder, or the `model` folder in it."""
        places = [place for place in (Path(folder), Path(folder, "model")) if (place / MANIFEST_FILE).exists()]
        if not places:
            raise UserError(f"{folder} holds no model. Give the folder of a finished study, such as outputs/try.")
        self.manifest = Manifest.read(places[0] / MANIFEST_FILE)
        self.classes = sorted(set(self.manifest.scored_as.values()))
        task: Task = TypeAdapter(AnyTask).validate_python(self.manifest.model)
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
        if boxes is None and manifest.margin is not None:
            raise UserError(f"This model was trained on boxes. Give the boxes of the particles in {image}.")
        if pixel_size and not manifest.pixel_size:
            raise UserError("This model's training data gave no pixel size, so it cannot use one. Leave it out.")
        photo = decode(Path(image))
        corners = np.array([(0, 0, *photo.size)] if boxes is None else boxes, dtype=float).reshape(-1, 4)
        corners = corners.clip(0, photo.size * 2)
        extents = (corners[:, 2:] - corners[:, :2]) * (pixel_size or manifest.pixel_size or 1)
        if not (extents > 0).all():
            raise UserError(f"A box in {image} is empty or outside it. Give xmin, ymin, xmax, ymax in pixels.")
        windows = windows_around(corners, np.array(photo.size), manifest.margin)

        scores = np.empty((len(windows), len(manifest.scored_as)))
        for start in range(0, len(windows), AT_ONCE):
            part = slice(start, start + AT_ONCE)
            scores[part] = self._score(_particles(photo, windows[part], extents[part]))
        return pd.DataFrame(probabilities(scores, manifest.temperature, manifest.scored_as), columns=self.classes)


def _particles(photo: Image.Image, windows: np.ndarray, extents: np.ndarray) -> Particles:
    return Particles(lambda side: np.stack([cut_window(photo, window, side) for window in windows]), extents)
