"""A trained model with all that it needs to predict. Only a trusted one may run code that its files name."""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image
from safetensors import SafetensorError, safe_open

from urine_lab.core.errors import UserError, some
from urine_lab.core.parts import untrusted
from urine_lab.core.storage import digest, replacing_folder, write_text
from urine_lab.core.terminal import say
from urine_lab.core.versioned import DamagedError
from urine_lab.data.crops import particles_in, windows_around
from urine_lab.data.depth import Depths
from urine_lab.data.ids import identifier, loose_id
from urine_lab.data.images import UNREADABLE, as_picture, decode, read_header, why_unreadable
from urine_lab.data.table import CORNERS
from urine_lab.features.appearance import are_unusual, describe
from urine_lab.metrics import background
from urine_lab.metrics.calibration import probabilities
from urine_lab.runs import mlflow_model, second_look
from urine_lab.runs.manifest import Manifest, own_code_of
from urine_lab.runs.mlflow_model import describe_for_mlflow
from urine_lab.runs.records import MANIFEST_FILE, RECORD_FILE
from urine_lab.runs.validated import from_study

if TYPE_CHECKING:
    from urine_lab.core.devices import Accelerator
    from urine_lab.tasks.base import Fitted, Task

AT_ONCE = 32
MOST_ZOOM = 8
_TASKS = ("classifier", "detector", "hybrid", "auto")
_FILES = (MANIFEST_FILE, *mlflow_model.FILES, "weights.safetensors", "fitted.skops", "geometry.json")


def save_bundle(folder: Path, manifest: Manifest, fitted: "Fitted", trained_ids: list[str] | None) -> None:
    save_ids(folder, manifest, trained_ids)
    with replacing_folder(folder, files_of(folder).__contains__) as scratch:
        fitted.save(scratch)
        manifest.files = sorted(path.name for path in scratch.iterdir())
        manifest.write(scratch / MANIFEST_FILE)
        describe_for_mlflow(scratch, detects=manifest.detects)


def save_ids(folder: Path, manifest: Manifest, trained_ids: list[str] | None) -> None:
    """They stay beside the bundle, so that sharing the bundle shares none. None: some of them are unknown."""
    if trained_ids is not None:
        write_text(_ids_file(folder, manifest), json.dumps(trained_ids, ensure_ascii=False))


def _ids_file(folder: Path, manifest: Manifest) -> Path:
    return folder.resolve().parent / "plan" / f"trained-ids-{manifest.run_id}.json"


def ids_of(folder: Path, manifest: Manifest) -> list[str] | None:
    """Those that it was trained on, or their digests. None for a bundle that is away from its study's folder."""
    if manifest.trained_groups is not None:
        return manifest.trained_groups
    return json.loads(path.read_bytes()) if (path := _ids_file(folder, manifest)).exists() else None


def among_ids(trained: list[str], ids: pd.Series) -> pd.Series:
    exact, loose = set(trained), set(map(loose_id, trained))

    def is_known(name: str) -> bool:
        return loose_id(name) in loose or not exact.isdisjoint(map(digest, (name, identifier(name))))

    return ids.map({name: is_known(name) for name in ids.unique()}).astype(bool)


def known_ids(folder: Path, manifest: Manifest, ids: pd.Series) -> pd.Series | None:
    """Whether it was trained on each of these groups, if that can be told."""
    return None if (trained := ids_of(folder, manifest)) is None else among_ids(trained, ids)


def files_of(folder: Path) -> set[str]:
    """Those that are the bundle's, and not a person's."""
    with suppress(FileNotFoundError, UserError):
        return {*_FILES, *Manifest.read(folder / MANIFEST_FILE).files, *(path.name for path in folder.glob("*.onnx"))}
    return set(_FILES)


def copy_for_sharing(folder: Path, target: Path, *, with_code: bool = False) -> Manifest:
    """Without ids, and without any file that a person has put into the folder."""
    own = files_of(folder)
    shutil.copytree(folder, target, ignore=lambda place, names: set(names) - own if Path(place) == folder else ())
    manifest = _read_manifest(folder).shareable()
    manifest.write(target / MANIFEST_FILE)
    describe_for_mlflow(target, detects=manifest.detects, with_code=with_code)
    return manifest


def _read_manifest(folder: Path) -> Manifest:
    manifest = Manifest.read(folder / MANIFEST_FILE)
    if manifest.validated is None:
        manifest.validated = from_study(folder.resolve().parent, manifest.run_id)
    return manifest


def task_of(manifest: Manifest) -> "Task":
    from urine_lab.tasks.registry import task_from  # with PyTorch, which an exported model does without

    return task_from(manifest.model)


def holds_run(folder: Path, run_id: str) -> bool:
    """Whether a whole bundle of this run is there."""
    try:
        manifest = Manifest.read(folder / MANIFEST_FILE)
        for path in folder.rglob("*.safetensors"):
            with safe_open(path, "numpy"):
                pass
    except (FileNotFoundError, SafetensorError, DamagedError):
        return False
    return manifest.run_id == run_id and all((folder / name).exists() for name in manifest.files)


class Bundle:
    def __init__(self, folder: str | Path, *, trust_code: bool = False, accelerator: "Accelerator" = "cpu") -> None:
        """Open a study's folder, the `model` folder in it, or the folder of the run whose model that is.

        A model with a user's own network imports the code that it names, and so needs `trust_code`.
        An exported model runs on the CPU.
        """
        self.folder = find_bundle(Path(folder))
        self.manifest = manifest = _read_manifest(self.folder)
        self.classes, self.detects = sorted(set(manifest.scored_as.values())), manifest.detects
        with untrusted(None if trust_code else str(self.folder)):
            if manifest.exported:
                if accelerator == "gpu":
                    raise UserError(f"{self.folder} is exported, and runs on the CPU. For a GPU, give its study.")
                self._score = self._exported()
            else:
                self._score = self._loaded(accelerator)
                now = own_code_of(manifest.model)
                if changed := [name for name, code in manifest.own_code.items() if now.get(name) != code]:
                    say(
                        f"The code of {some(changed)} has changed since {self.folder} was trained, so the model's "
                        "predictions may have changed too.",
                        "yellow",
                    )

    def _loaded(self, accelerator: "Accelerator") -> Callable[..., np.ndarray]:
        from urine_lab.core.devices import devices_for

        task, n_classes, device = task_of(self.manifest), len(self.manifest.scored_as), devices_for(accelerator)[0]
        # A user's code may count on the CPU.
        if device == "cpu" or (accelerator == "auto" and self.manifest.own_code):
            return task.load(self.folder, n_classes)
        return task.load_on_gpu(self.folder, n_classes, device)

    def _exported(self) -> Callable[..., np.ndarray]:
        from urine_lab.runs.onnx_networks import networks_in

        manifest = self.manifest
        # A user's own task is exported as the kind that it resembles.
        kind = manifest.model["task"] if manifest.model["task"] in _TASKS else _TASKS[manifest.detects]
        predictor = import_module(f"urine_lab.tasks.{kind}.predictor").predictor
        return predictor(self.folder, manifest.model, len(manifest.scored_as), networks_in(self.folder))

    def classify(
        self,
        image: str | Path | Image.Image,
        boxes: Sequence[Sequence[float]] | np.ndarray | None = None,
        pixel_size: float | None = None,
        zoom: float = 1,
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
        windows, extents = self._windows(photo, [(0, 0, *photo.size)] if boxes is None else boxes, pixel_size, zoom)
        if not (extents > 0).all():
            raise UserError(f"A box in {image} is empty or outside it. Give xmin, ymin, xmax, ymax in pixels.")

        scores = np.empty((len(windows), len(manifest.scored_as)))
        for start in range(0, len(windows), AT_ONCE):
            part = slice(start, start + AT_ONCE)
            scores[part] = self._score(particles_in(photo, windows[part], extents[part], stretch=manifest.stretched))
        return pd.DataFrame(probabilities(scores, manifest.temperature, manifest.scored_as), columns=self.classes)

    def detect(
        self,
        image: str | Path | Image.Image,
        pixel_size: float | None = None,
        min_score: float | None = None,
        zoom: float = 1,
        large_zoom: float = 1,
    ) -> pd.DataFrame:
        """A row of `label`, `score` and corners for each particle in a photo, the highest score first.

        Each class has its threshold from validation, unless `min_score` gives one for all. The detector sees
        the photo resized by `zoom`, and for its largest class by `large_zoom` besides. The corners are still in
        the photo's own pixels.
        """
        if not self.detects:
            raise UserError("This model classifies crops. To find particles, train one with model=retinanet.")
        photo, pixel_size = self.open(image, pixel_size)
        boxes = self._boxes(photo, zoom := zoom * self._zoom(pixel_size))
        if large_zoom != 1:
            boxes = second_look.joined(self.manifest, boxes, self._boxes(photo, zoom * large_zoom))
        kept = self.manifest.pass_thresholds(boxes) if min_score is None else boxes["score"] >= min_score
        return boxes[kept].reset_index(drop=True)

    def _boxes(self, photo: Image.Image, zoom: float) -> pd.DataFrame:
        found = self._score(photo, zoom)
        labels = np.array(list(self.manifest.scored_as.values()))[found[:, 5].astype(int)]
        return pd.DataFrame({"label": labels, "score": found[:, 4], **dict(zip(CORNERS, found[:, :4].T, strict=True))})

    def size_weights(self, boxes: pd.DataFrame, pixel_size: float | None, zoom: float) -> np.ndarray:
        """From 1 for a box of its class's usual size down to 0. Always 1 in a bundle that knows no sizes."""
        known = [self.manifest.log_sizes.get(label, (0, np.inf)) for label in boxes["label"]]
        usual, spread = np.reshape(known, (-1, 2)).T
        sizes = np.log(self._extents(boxes[CORNERS].to_numpy(), pixel_size, zoom)).mean(axis=1)
        return np.exp(-(((sizes - usual) / spread) ** 2) / 2)

    def are_unusual(
        self, photo: Image.Image, boxes: np.ndarray, pixel_size: float | None = None, zoom: float = 1
    ) -> np.ndarray:
        """For each box, whether it looks like no class of the training data."""
        if not len(boxes) or not self.manifest.appearance:
            return np.zeros(len(boxes), dtype=bool)
        return are_unusual(self.manifest.appearance, self.measure(photo, boxes, pixel_size, zoom))

    def measure(self, photo: Image.Image, boxes: np.ndarray, pixel_size: float | None, zoom: float) -> np.ndarray:
        """The appearance of each box."""
        windows, extents = self._windows(photo, boxes, pixel_size, zoom)
        particles = particles_in(photo, windows, extents, stretch=self.manifest.stretched)
        return describe(particles.cut(background.SIDE), extents)

    def usable(self, pixel_size: float | None) -> float | None:
        """A photo's pixel size, if it has one and this model can use it."""
        return pixel_size if self.manifest.pixel_size and not pd.isna(pixel_size) else None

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
        return known_ids(self.folder, self.manifest, ids)

    def _windows(
        self, photo: Image.Image, boxes: Any, pixel_size: float | None, zoom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """What is cut for each box, and its extents."""
        corners = np.array(boxes, dtype=float).reshape(-1, 4).clip(0, photo.size * 2)
        windows = windows_around(corners, np.array(photo.size), self.manifest.margin)
        return windows, self._extents(corners, pixel_size, zoom)

    def _extents(self, corners: np.ndarray, pixel_size: float | None, zoom: float) -> np.ndarray:
        """In the unit of the training data."""
        return (corners[:, 2:] - corners[:, :2]) * zoom * self._zoom(pixel_size) * (self.manifest.pixel_size or 1)

    def _zoom(self, pixel_size: float | None) -> float:
        if not pixel_size:
            return 1
        if not self.manifest.pixel_size:
            raise UserError("This model's training data gave no pixel size, so it cannot use one. Leave it out.")
        if not 1 / MOST_ZOOM <= (zoom := pixel_size / self.manifest.pixel_size) <= MOST_ZOOM:
            raise UserError(
                f"A pixel size of {pixel_size:g} µm differs from the model's {self.manifest.pixel_size:g} µm by a "
                f"factor of more than {MOST_ZOOM}. Check the value and its unit."
            )
        return zoom


def find_bundle(folder: Path) -> Path:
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
