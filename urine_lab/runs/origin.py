"""The trained model that a run starts from, and what that model has seen."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from urine_lab.core.errors import UserError
from urine_lab.core.storage import file_digest
from urine_lab.models.warm_start import WarmStart
from urine_lab.models.weights import WEIGHTS_FILE
from urine_lab.runs.bundle import among_ids, find_bundle, ids_of
from urine_lab.runs.manifest import Manifest
from urine_lab.runs.records import MANIFEST_FILE
from urine_lab.tasks.base import Task
from urine_lab.tasks.fine_tuning import FineTuning

_ARCHITECTURE = (
    "backbone",
    "max_stride",
    "input",
    "hidden",
    "normalise_features",
    "channels",
    "head_depth",
    "normalised",
)


def origin_folder(task: Task) -> str | None:
    """Where `model.weights` names a study or a bundle, and not a file."""
    given = task.weights if isinstance(task, FineTuning) and not task.network else None
    return given if given and Path(given).expanduser().is_dir() else None


@dataclass(frozen=True)
class Origin:
    given: str
    manifest: Manifest
    ids: list[str] | None  # None for a bundle that is away from its study
    start: WarmStart

    @classmethod
    def read(cls, given: str) -> Self:
        folder = find_bundle(Path(given).expanduser())
        manifest, file = Manifest.read(folder / MANIFEST_FILE), folder.absolute() / WEIGHTS_FILE
        if manifest.exported:
            raise UserError(f"model.weights={given} is exported, and cannot be trained further. Give its study.")
        if manifest.model["task"] not in ("classifier", "detector") or manifest.model.get("network"):
            raise UserError(
                f"model.weights={given}: only a fine-tuned classifier or a detector on a timm or torchvision "
                "backbone can be trained further. Leave it out."
            )
        if not file.is_file():
            raise UserError(f"{file} is missing. Run that study's command again, which restores its model.")
        start = WarmStart(file=file, digest=file_digest(file), classes=tuple(manifest.scored_as))
        return cls(given, manifest, ids_of(folder, manifest), start)

    def has_seen(self, rows: pd.DataFrame, *, other_patients: bool) -> pd.Series:
        """For each row, whether its group has an image or an id that this model was trained on."""
        seen = rows["digest"].isin(self.manifest.trained_images)
        # Where a photo is its own group, its id is only a file name.
        if not other_patients and (named := rows["own_id"] != rows["image"]).any():
            if self.ids is None:
                raise UserError(
                    f"model.weights={self.given} holds no patient ids, so the patients that it was trained on cannot "
                    "be kept out of the test data. Give its study's folder, or add dataset.other_patients=true if "
                    "these are other patients."
                )
            seen |= named & among_ids(self.ids, rows["own_id"])
        return rows["group"].isin(rows["group"][seen])

    def starting(self, task: Task) -> Task:
        """The task, with this model's weights in place of the pretrained ones."""
        ours, theirs = task.model_dump(mode="json"), {"input": "rgb"} | self.manifest.model
        if ours["task"] != theirs["task"]:
            fix = "model=retinanet" if self.manifest.detects else "model=classifier"
            raise UserError(f"model.weights={self.given} is a {theirs['task']}. Train it further with {fix}.")
        if other := [name for name in _ARCHITECTURE if name in ours.keys() & theirs and theirs[name] != ours[name]]:
            spelt = (f"model.{name}={'null' if theirs[name] is None else theirs[name]}" for name in other)
            fix = " ".join(text.replace(" ", "") for text in spelt)
            raise UserError(f"model.weights={self.given} has another network than these settings. Add {fix}")
        return task.model_copy(update={"warm_start": self.start, "weights": None, "pretrained": False})
