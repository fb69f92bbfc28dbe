"""A model as it is applied: a detector, a crop classifier, or a detector with a classifier behind it."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image

from urine_lab.core.errors import UserError, some
from urine_lab.data.table import CORNERS
from urine_lab.runs.bundle import Bundle

if TYPE_CHECKING:
    from urine_lab.core.devices import Accelerator

LOW_SCORE, UNUSUAL = "low score", "unlike the training data"
FLAGS = ["", LOW_SCORE, UNUSUAL, f"{LOW_SCORE}, {UNUSUAL}"]
SYNTHETIC = "The model was trained on synthetic data: its answers say nothing about real specimens."


class WholeFieldError(UserError):
    pass


class Model:
    def __init__(
        self,
        folder: str | Path,
        classifier: str | Path | None = None,
        relabel: str | None = None,
        *,
        trust_code: bool = False,
        accelerator: "Accelerator" = "cpu",
    ) -> None:
        """`classifier` names the boxes of the detector in `folder` anew: all, or those of the class `relabel`."""
        self.bundle = Bundle(folder, trust_code=trust_code, accelerator=accelerator)
        self.classifier = Bundle(classifier, trust_code=trust_code, accelerator=accelerator) if classifier else None
        self.detects, self.classes = self.bundle.detects, self.bundle.classes
        self.bundles = [self.bundle, *filter(None, [self.classifier])]
        if relabel and not self.classifier:
            raise UserError("--relabel names the class whose boxes a classifier is to rename. Give --classifier too.")
        if self.classifier:
            if not self.detects or self.classifier.detects:
                raise UserError(
                    f"--classifier renames a detector's boxes: {folder} must be a detector, and {classifier} must be a "
                    "classifier."
                )
            self._renamed = [name for name in self.classes if name.casefold() == (relabel or name).casefold()]
            if not self._renamed:
                raise UserError(f"--relabel {relabel}: the detector's classes are {some(self.classes, 30)}.")
            self.classes = sorted({*self.classes} - {*self._renamed} | {*self.classifier.classes})

    def validated(self) -> pd.DataFrame | None:
        """Each class's `recall` and `precision` on validation data, with NaN where it had no objects there.

        A renamed class has the product of the detector's figure and the classifier's. None if the bundles do not say.
        """
        tables = []
        for bundle in self.bundles:
            if bundle.manifest.validated is None:
                return None
            rows = {name: dict(own) for name, own in bundle.manifest.validated.items()}
            tables.append(pd.DataFrame.from_dict(rows, "index", float, ["recall", "precision", "support"]))
        table = tables[0]
        if self.classifier:
            boxes = table[table.index.isin(self._renamed)]
            found = boxes.mul(boxes["support"], axis=0).sum(min_count=1) / boxes["support"].sum(min_count=1)
            table = table.drop(boxes.index).combine_first(tables[1] * found)
        return table.reindex(self.classes)[["recall", "precision"]]

    def cautions(self, pixel_sizes: pd.Series) -> list[str]:
        """On applying it to photos with these pixel sizes."""
        cautions = []
        for manifest in (bundle.manifest for bundle in self.bundles):
            if manifest.synthetic:
                cautions.append(SYNTHETIC)
            if manifest.pixel_size and not self.detects and pixel_sizes.isna().any():
                cautions.append(
                    f"Photos without a pixel size are taken to have the model's, {manifest.pixel_size:g} µm."
                )
            if not manifest.pixel_size and pixel_sizes.notna().any():
                cautions.append(
                    "The model's training data gave no pixel size, so the pixel size of these photos is not used to "
                    "resize them."
                )
            if not manifest.appearance:
                cautions.append("The model is from version 0.1 and cannot flag particles unlike its training data.")
        return list(dict.fromkeys(cautions))

    @property
    def trained_images(self) -> set[str]:
        return {digest for bundle in self.bundles for digest in bundle.manifest.trained_images}

    def look_at(
        self, image: Image.Image, pixel_size: float | None, path: str, zoom: float = 1, large_zoom: float = 1
    ) -> pd.DataFrame:
        """The particles in a detector's field, or the one in a classifier's crop."""
        if self.detects:
            return self.find(image, pixel_size, zoom, large_zoom)
        manifest = self.bundle.manifest
        zoom *= pixel_size / manifest.pixel_size if pixel_size and manifest.pixel_size else 1
        if max(image.size) * zoom > manifest.field_side:
            raise WholeFieldError(
                f"{path} is a whole field ({image.width}x{image.height}), and this model classifies crops of one "
                "particle. Train a detector on photos with boxes, and put this model behind it:\n"
                "  urine-lab run model=retinanet dataset=custom dataset.root=... study=detector\n"
                f"  urine-lab predict outputs/detector {shlex.quote(str(Path(path).parent))} "
                f"--classifier {shlex.quote(str(self.bundle.folder))} --out ..."
            )
        return self.name_crop(image, pixel_size)

    def find(
        self,
        photo: Image.Image,
        pixel_size: float | None,
        zoom: float = 1,
        large_zoom: float = 1,
        *,
        down_to: float | None = None,
    ) -> pd.DataFrame:
        """A detector's particles. `down_to` adds boxes from that score up to their threshold, and a column `kept`."""
        bundle = self.bundle
        found = bundle.detect(photo, bundle.usable(pixel_size), None if down_to is None else 0, zoom, large_zoom)
        kept = bundle.manifest.pass_thresholds(found)
        if down_to is not None:
            found = found.assign(kept=kept)[kept | (found["score"] >= down_to)].reset_index(drop=True)
            kept = found["kept"].to_numpy()
        boxes = found[CORNERS].to_numpy()
        unsure = found["score"].to_numpy() < bundle.manifest.trusted_score
        # Nobody sees the flags of boxes below their threshold, and a photo can have a thousand of those.
        unusual = np.zeros(len(found), dtype=bool)
        unusual[kept] = bundle.are_unusual(photo, boxes[kept], bundle.usable(pixel_size), zoom)
        if self.classifier:
            renamed = found["label"].isin(self._renamed).to_numpy()
            # A pixel size that the classifier can use says all about the scale.
            own_zoom = 1 if self.classifier.usable(pixel_size) and not bundle.usable(pixel_size) else zoom
            known = pixel_size or bundle.manifest.pixel_size
            named = name_particles(self.classifier, photo, boxes[renamed], known, own_zoom)
            found = found.assign(detected_as=found["label"], class_score=np.nan)
            found.loc[renamed, "label"], found.loc[renamed, "class_score"] = named["label"].array, named["score"].array
            unsure[renamed] |= named["flag"].str.contains(LOW_SCORE).to_numpy(bool)
            unusual[renamed] |= named["flag"].str.contains(UNUSUAL).to_numpy(bool)
        return found.assign(flag=_flags(unsure, unusual))

    def name_crop(self, crop: Image.Image, pixel_size: float | None) -> pd.DataFrame:
        """One row for a classifier's ready crop."""
        # A model of boxes knows their size without the margin that a crop has around them.
        inset = np.array(crop.size) * (1 - 1 / (1 + 2 * (self.bundle.manifest.margin or 0))) / 2
        return name_particles(self.bundle, crop, np.array([[*inset, *(crop.size - inset)]]), pixel_size)


def name_particles(
    classifier: Bundle, photo: Image.Image, boxes: np.ndarray, pixel_size: float | None, zoom: float = 1
) -> pd.DataFrame:
    pixel_size = classifier.usable(pixel_size)
    chances = classifier.classify(photo, boxes, pixel_size, zoom).to_numpy()
    scores = chances.max(axis=1)
    flags = _flags(scores < classifier.manifest.trusted_score, classifier.are_unusual(photo, boxes, pixel_size, zoom))
    return pd.DataFrame({"label": np.array(classifier.classes)[chances.argmax(axis=1)], "score": scores, "flag": flags})


def _flags(unsure: np.ndarray, unusual: np.ndarray) -> np.ndarray:
    return np.array(FLAGS)[unsure + 2 * unusual]
