"""Which model made a folder of predictions, and whether it was trained on their specimens."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Self

import pandas as pd
from pydantic import BaseModel

from urine_lab.core.version import __version__
from urine_lab.runs.bundle import Bundle, known_ids
from urine_lab.runs.manifest import Manifest
from urine_lab.runs.records import MANIFEST_FILE, Stored

PROVENANCE_FILE = "prediction.json"
# The values of a specimen's `in_training`
BY_PHOTO, BY_ID, UNKNOWN, UNSEEN = "same photo", "same id", "unknown", "no"


class UsedModel(BaseModel):
    folder: Path
    run_id: str
    synthetic: bool

    def __str__(self) -> str:
        study = self.folder.parent if self.folder.name == "model" else self.folder
        return f"{study.name} (run {self.run_id})"

    def knows_ids(self, ids: pd.Series) -> pd.Series | None:
        """None if that cannot be told, as after the model was moved or replaced."""
        with suppress(OSError):
            if (manifest := Manifest.read(self.folder / MANIFEST_FILE)).run_id == self.run_id:
                return known_ids(self.folder, manifest, ids)
        return None


class Provenance(Stored):
    predicted_by: list[UsedModel]
    predicted_on: date
    version: str

    @classmethod
    def of(cls, bundles: Sequence[Bundle]) -> Self:
        used = [
            UsedModel(folder=own.folder.resolve(), run_id=own.manifest.run_id, synthetic=own.manifest.synthetic)
            for own in bundles
        ]
        return cls(predicted_by=used, predicted_on=date.today(), version=__version__)

    def __str__(self) -> str:
        models = ", then ".join(map(str, self.predicted_by))
        return f"Model: {models}. Predicted on {self.predicted_on} with Urine Lab {self.version}."

    def in_training(self, patients: pd.Series) -> pd.Series:
        """BY_ID, UNKNOWN or UNSEEN for each specimen. `patients` is indexed by them, and may be empty text."""
        answers = [
            model.knows_ids(ids) for model in self.predicted_by for ids in (patients, patients.index.to_series())
        ]
        states = pd.Series(UNKNOWN if any(known is None for known in answers) else UNSEEN, patients.index)
        for known in (known for known in answers if known is not None):
            states[known] = BY_ID
        return states
