"""A trained model with all that it needs to predict. Loading one runs no code from its files."""

import json
import platform
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import yaml
from PIL import Image
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open

from urine_lab.data.crops import particles_in, windows_around
from urine_lab.data.depth import Depths
from urine_lab.data.ids import loose_id
from urine_lab.data.images import UNREADABLE, as_picture, decode, read_header, why_unreadable
from urine_lab.data.table import CORNERS
from urine_lab.errors import UserError
from urine_lab.features.appearance import are_unusual, describe
from urine_lab.manifest import Manifest
from urine_lab.metrics import background
from urine_lab.metrics.calibration import probabilities
from urine_lab.records import MANIFEST_FILE, RECORD_FILE, DamagedError
from urine_lab.storage import digest, replacing_folder, write_text
from urine_lab.validated import from_study

if TYPE_CHECKING:
    from urine_lab.tasks.base import Fitted, Task

AT_ONCE = 32
MOST_ZOOM = 8
_FILES = (MANIFEST_FILE, "MLmodel", "requirements.txt", "weights.safetensors", "fitted.skops", "geometry.json")


def save_bundle(folder: Path, manifest: Manifest, fitted: "Fitted", trained_ids: list[str]) -> None:
    """The ids stay beside the bundle, so that sharing the bundle shares none."""
    write_text(_ids_file(folder, manifest), json.dumps(trained_ids, ensure_ascii=False))
    with replacing_folder(folder, is_bundle_file) as scratch:
        fitted.save(scratch)
        manifest.write(scratch / MANIFEST_FILE)
        _describe_for_mlflow(scratch)


def _ids_file(folder: Path, manifest: Manifest) -> Path:
    return folder.resolve().parent / "plan" / f"trained-ids-{manifest.run_id}.json"


def is_bundle_file(name: str) -> bool:
    return name in _FILES or name.endswith(".onnx")


def copy_for_sharing(folder: Path, target: Path) -> Manifest:
    """Without ids, and without any file that a person has put into the folder."""
    target.mkdir(parents=True)
    for path in (path for path in folder.iterdir() if is_bundle_file(path.name)):
        shutil.copyfile(path, target / path.name)
    manifest = _read_manifest(folder).shareable()
    manifest.write(target / MANIFEST_FILE)
    return manifest


def _read_manifest(folder: Path) -> Manifest:
    manifest = Manifest.read(folder / MANIFEST_FILE)
    if manifest.validated is None:
        manifest.validated = from_study(folder.resolve().parent, manifest.run_id)
    return manifest


def _describe_for_mlflow(folder: Path) -> None:
    """Its own `save_model` would do the same, after an import of seconds."""
    flavour = {"loader_module": "urine_lab.inference.pyfunc", "python_version": platform.python_version()}
    (folder / "MLmodel").write_text(yaml.safe_dump({"flavors": {"python_function": flavour}}))
    (folder / "requirements.txt").write_text("urine-lab\n")


def task_of(manifest: Manifest) -> "Task":
    from urine_lab.tasks.registry import AnyTask  # with PyTorch, which an exported model does without

    return TypeAdapter(AnyTask).validate_python(manifest.model)


def holds_run(folder: Path, run_id: str) -> bool:
    """Whether a whole bundle of this run is there."""
    try:
        with safe_open(next(folder.glob("*.safetensors")), "numpy"):
            return Manifest.read(folder / MANIFEST_FILE).run_id == run_id
    except (StopIteration, FileNotFoundError, SafetensorError, DamagedError):
        return False


class Bundle:
    def __init__(self, folder: str | Path) -> None:
        """Open a study's folder, the `model` folder in it, or the folder of the run whose model that is."""
        self.folder = _find(Path(folder))
        self.manifest = _read_manifest(self.folder)
        self.classes = sorted(set(self.manifest.scored_as.values()))
        self.detects = self.manifest.model["task"] == "detector"
        if self.manifest.exported:
            from urine_lab.exported import load_exported

            self._score = load_exported(self.folder, self.manifest)
        else:
            self._score = task_of(self.manifest).load(self.folder, len(self.manifest.scored_as))

    def classify(
        self,
        image: str | Path | Image.Image,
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
        photo, pixel_size = self.open(image, pixel_size)
        windows, extents = self._windows(photo, [(0, 0, *photo.size)] if boxes is None else boxes, pixel_size)
        if not (extents > 0).all():
            raise UserError(f"A box in {image} is empty or outside it. Give xmin, ymin, xmax, ymax in pixels.")

        scores = np.empty((len(windows), len(manifest.scored_as)))
        for start in range(0, len(windows), AT_ONCE):
            part = slice(start, start + AT_ONCE)
            scores[part] = self._score(particles_in(photo, windows[part], extents[part], stretch=manifest.stretched))
        return pd.DataFrame(probabilities(scores, manifest.temperature, manifest.scored_as), columns=self.classes)

    def detect(
        self, image: str | Path | Image.Image, pixel_size: float | None = None, min_score: float | None = None
    ) -> pd.DataFrame:
        """A row of `label`, `score` and corners for each particle in a photo, the surest first.

        Each class has its threshold from validation, unless `min_score` gives one for all.
        """
        if not self.detects:
            raise UserError("This model classifies crops. To find particles, train one with model=retinanet.")
        photo, pixel_size = self.open(image, pixel_size)
        found = self._score(photo, self._zoom(pixel_size))
        labels = np.array(list(self.manifest.scored_as.values()))[found[:, 5].astype(int)]
        thresholds = [self.manifest.thresholds[label] for label in labels] if min_score is None else min_score
        kept = found[:, 4] >= thresholds
        return pd.DataFrame(
            {"label": labels[kept], "score": found[kept, 4], **dict(zip(CORNERS, found[kept, :4].T, strict=True))}
        )

    def are_unusual(self, photo: Image.Image, boxes: np.ndarray, pixel_size: float | None = None) -> np.ndarray:
        """For each box, whether it looks like no class of the training data."""
        if not len(boxes) or not self.manifest.appearance:
            return np.zeros(len(boxes), dtype=bool)
        particles = particles_in(photo, *self._windows(photo, boxes, pixel_size), stretch=self.manifest.stretched)
        return are_unusual(self.manifest.appearance, describe(particles.cut(background.SIDE), particles.extents))

    def depths(self, of_the_photos: Depths) -> Depths:
        """How photos of over 8 bits are scaled for this model."""
        cameras = self.manifest.cameras
        return replace(of_the_photos, trained=cameras or {}, photo_by_photo=cameras is None)

    def open(self, image: str | Path | Image.Image, pixel_size: float | None) -> tuple[Image.Image, float | None]:
        """One picture by itself. Unless a pixel size is given, it has that of its file's tags."""
        if isinstance(image, Image.Image):
            return as_picture(image, self.depths(Depths())), pixel_size
        try:
            tagged = read_header(Path(image)).pixel_size if self.manifest.pixel_size else None
            return decode(Path(image), self.depths(Depths())), pixel_size or tagged
        except FileNotFoundError:
            raise
        except UNREADABLE as error:
            raise UserError(f"Cannot read {image} ({why_unreadable(error)}).") from error

    def knows_ids(self, ids: pd.Series) -> pd.Series | None:
        """Whether it was trained on each of these groups. None for a bundle that is away from its study's folder."""
        if self.manifest.trained_groups is not None:
            return ids.map(digest).isin(self.manifest.trained_groups)
        if not (path := _ids_file(self.folder, self.manifest)).exists():
            return None
        return ids.map(loose_id).isin(set(map(loose_id, json.loads(path.read_bytes()))))

    def _windows(self, photo: Image.Image, boxes: Any, pixel_size: float | None) -> tuple[np.ndarray, np.ndarray]:
        """What is cut for each box, and its extents in the unit of the training data."""
        corners = np.array(boxes, dtype=float).reshape(-1, 4).clip(0, photo.size * 2)
        extents = (corners[:, 2:] - corners[:, :2]) * self._zoom(pixel_size) * (self.manifest.pixel_size or 1)
        return windows_around(corners, np.array(photo.size), self.manifest.margin), extents

    def _zoom(self, pixel_size: float | None) -> float:
        if not pixel_size:
            return 1
        if not self.manifest.pixel_size:
            raise UserError("This model's training data gave no pixel size, so it cannot use one. Leave it out.")
        if not 1 / MOST_ZOOM <= (zoom := pixel_size / self.manifest.pixel_size) <= MOST_ZOOM:
            raise UserError(
                f"A pixel size of {pixel_size:g} µm is over {MOST_ZOOM} times from the model's "
                f"{self.manifest.pixel_size:g} µm. Check it, and its unit."
            )
        return zoom


def _find(folder: Path) -> Path:
    for place in (folder, folder / "model"):
        if (place / MANIFEST_FILE).exists():
            return place
    if (folder / RECORD_FILE).exists():
        model = folder.absolute().parents[1] / "model"
        if not holds_run(model, folder.absolute().name):
            raise UserError(
                f"{folder} has no weights: a study keeps one model. Give the study's folder, or train this run again "
                "by itself, without -m."
            )
        return model
    raise UserError(f"{folder} holds no model. Give the folder of a finished study, such as outputs/try.")
