"""Grades such as 1+ from counts, where the model is good enough to give them."""

from pathlib import Path

import numpy as np
import pandas as pd

from urine_lab.core.errors import UserError, some
from urine_lab.data.file_index import comparable
from urine_lab.data.notes import Note, refuse
from urine_lab.data.sheets import numbers, whole_table

WITHHELD = "withheld"
# A class is graded only if the model found this share of it on validation data, and this share of its calls was right.
LEAST_VALIDATED = 0.5
UNITS = {"per_hpf": "per HPF", "per_field": "per field"}
NO_GRADE = ""


def _is_header(roles: set[str]) -> bool:
    return {"label", "grade"} <= roles and len(roles & UNITS.keys()) == 1


class Grades:
    """A lab's sheet with the columns class, grade, and the count from which it holds: per field, or per HPF."""

    def __init__(self, path: Path, classes: list[str], *, other_classes: bool = False) -> None:
        """With `other_classes`, a class of the sheet that is not among these is no fault."""
        expected = "class, grade and either per field or per HPF"
        sheets, self.notes = whole_table(path, _is_header, expected, ["label", "grade", *UNITS])
        self.by, *others = {unit for unit in UNITS for sheet in sheets if unit in sheet}
        if others:
            raise UserError(f"{path} has grades both per field and per HPF. Keep one kind.")
        faults: list[Note] = []
        self._steps = pd.DataFrame(columns=["label", "start", "grade"])
        for sheet in sheets:
            given = sheet["label"]
            labels = given.map(comparable).map({comparable(name): name for name in classes})
            labels = labels.fillna(given) if other_classes else labels
            unknown = f"is not one of the model's classes ({some(classes, 30)})."
            faults += sheet.faults(labels.isna(), lambda line: f"'{given[line]}' {unknown}")  # noqa: B023
            own = pd.DataFrame(
                {"label": labels, "start": numbers(sheet, sheet[self.by], faults), "grade": sheet["grade"]}
            )
            self._steps = pd.concat([self._steps, own])
            twice = self._steps.duplicated(["label", "start"]).tail(len(own))
            faults += sheet.faults(twice, lambda _: "two grades start at the same count. Keep one.")
        refuse(faults, audited=False)
        self._steps = self._steps.sort_values("start")

    @property
    def classes(self) -> list[str]:
        return sorted(set(self._steps["label"]))

    def unsupported(self, validated: pd.DataFrame) -> dict[str, str]:
        """The classes of the sheet that get no grade, each with the reason."""
        reasons = {}
        for label, recall, precision in validated[validated.index.isin(self._steps["label"])].itertuples():
            if pd.isna(recall):
                reasons[label] = "the model's validation data had none"
            elif min(recall, precision) < LEAST_VALIDATED:
                reasons[label] = (
                    f"on validation data the model had a recall of {recall:.2f} and a precision of {precision:.2f}, "
                    f"and a grade needs {LEAST_VALIDATED} of each"
                )
        return reasons

    def scale(self, label: str) -> dict[float, str]:
        """The count at which each grade begins, from 0 up. Empty for a class that the sheet lacks."""
        own = self._steps[self._steps["label"] == label]
        steps = dict(zip(own["start"], own["grade"], strict=True))
        return steps if not steps or min(steps) <= 0 else {0: NO_GRADE} | steps

    def ranks(self, label: str, counts: pd.Series) -> np.ndarray:
        """The place of each count's grade in the `scale`."""
        return np.searchsorted(list(self.scale(label)), counts.round(9), "right") - 1

    def of(self, specimens: pd.DataFrame) -> pd.Series:
        """Empty for a class that the sheet lacks, or below its first step."""
        grades = pd.Series(NO_GRADE, specimens.index)
        for label, own in specimens.groupby("label"):
            if scale := self.scale(str(label)):
                grades[own.index] = np.array(list(scale.values()))[self.ranks(str(label), own[self.by])]
        return grades


def graded(
    specimens: pd.DataFrame,
    validated: pd.DataFrame | None,
    scale: Grades | None,
    cautions: list[str],
    *,
    by_a_person: bool = False,
) -> pd.DataFrame:
    """With the grades, and with how far the model can be trusted on each class.

    Counts `by_a_person` do not depend on that, and are always graded.
    """
    if scale:
        specimens["grade"] = scale.of(specimens)
    if scale and not by_a_person:
        if validated is None:
            cautions.append(
                "This model holds no validation scores for its classes, so unreliable grades could not be withheld. "
                "Give its study's folder, or export it again."
            )
        for label, reason in ({} if validated is None else scale.unsupported(validated)).items():
            specimens.loc[specimens["label"] == label, "grade"] = WITHHELD
            cautions.append(f"The grades of {label} are withheld: {reason}.")
    for figure in ("recall", "precision"):
        specimens[f"val_{figure}"] = float("nan") if validated is None else specimens["label"].map(validated[figure])
    return specimens


def check_units(photos: pd.DataFrame, field_number: float | None, grades: Grades | None) -> None:
    if field_number and len(lacking := photos.index[photos["pixel_size"].isna()]):
        raise UserError(f"--field-number needs the pixel size of {some(lacking)}. Give --pixel-size or --metadata.")
    if grades and grades.by == "per_hpf" and not field_number:
        raise UserError("These grades are per high-power field, which needs --field-number and the pixel size.")
