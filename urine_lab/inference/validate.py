"""Comparing the counts of `predict` with those of manual microscopy."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import named_as_flags
from urine_lab.core.outputs import Output
from urine_lab.core.tables import read_csv, write_csv
from urine_lab.data.ids import identifier, loose_id
from urine_lab.data.source import Source
from urine_lab.inference.grades import UNITS, Grades
from urine_lab.inference.manual_counts import MOST_NAMED, read_manual_counts
from urine_lab.inference.model import SYNTHETIC
from urine_lab.inference.provenance import BY_ID, BY_PHOTO, PROVENANCE_FILE, UNKNOWN, Provenance
from urine_lab.inference.validation_page import findings, write_page
from urine_lab.reports.agreement import FEWEST_PATIENTS, Figures, Patients, compare_counts, compare_grades

# Passing-Bablok holds every pair of specimens in memory.
MOST_SPECIMENS = 5000
# Below this, the bootstrap intervals are rough.
ENOUGH_PATIENTS = 40


@dataclass(frozen=True)
class Validation:
    agreement: pd.DataFrame  # a row for each class
    pairs: pd.DataFrame  # a row for each specimen and class
    grade_agreement: pd.DataFrame  # empty without grades
    level: str  # what the intervals resample
    findings: list[str]
    cautions: list[str]
    inputs: list[str]


@named_as_flags()
def validate(
    predicted: str | Path,
    manual: str | Path,
    out: str | Path | None = None,
    *,
    grades: str | Path | None = None,
    labels: Mapping[str, str | None] | None = None,
    columns: Mapping[str, str | None] | None = None,
    other_patients: bool = False,
) -> Validation:
    """Write the tables, the plots and `report.html` into `out`, if it is given. docs/validation.md has the options."""
    output = Output(Path(out), "validate") if out else None
    specimens, provenance = _predictions(Path(predicted))
    counts = read_manual_counts(Path(manual), specimens, labels or {}, Source.custom(columns=columns).columns)
    scale = Grades(Path(grades), sorted(specimens["label"].unique())) if grades else None
    if scale and scale.by != counts.unit:
        raise UserError(
            f"The grades in {grades} are {UNITS[scale.by]}, but the counts in {manual} are {UNITS[counts.unit]}. Use "
            "the same unit in both."
        )

    synthetic = provenance and any(model.synthetic for model in provenance.predicted_by)
    cautions = [*([SYNTHETIC] if synthetic else []), *counts.cautions]
    about = _about_specimens(specimens, counts.rows, provenance, Path(manual))
    about = _unseen(about, counts.rows["specimen"], other_patients, cautions)
    pairs = _paired(counts.rows, specimens.rename(columns={counts.unit: "predicted"}), about, cautions)
    level = "patient" if (pairs["patient"] != "").any() else "specimen"

    rows, tables = [], []
    for label, own in pairs.groupby("label"):
        patients = Patients(about["group"][own["specimen"]])
        row = {"label": label, "unit": UNITS[counts.unit], "specimens": len(own), "patients": patients.count}
        row |= _columns(compare_counts(own["manual"].to_numpy(), own["predicted"].to_numpy(), patients))
        if scale and len(scale.scale(str(label))) > 1:
            tables.append(_grade(pairs, own, scale, patients, row))
        rows.append(row)
    agreement = pd.DataFrame(rows)
    cautions += _on_the_evidence(agreement, level, graded=bool(scale))

    by_grade = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    inputs = [*counts.inputs, *(scale.notes if scale else [])]
    result = Validation(agreement, pairs, by_grade, level, findings(agreement, pairs), cautions, inputs)
    if output:
        with output.writing() as folder:
            for name in ("agreement", "pairs", *(["grade_agreement"] if tables else [])):
                write_csv(getattr(result, name), folder / f"{name}.csv")
            write_page(result, folder, str(provenance or ""), "SYNTHETIC TRAINING DATA" if synthetic else "")
    return result


def _predictions(folder: Path) -> tuple[pd.DataFrame, Provenance | None]:
    path, fix = folder / "specimens.csv", "Give the folder that `urine-lab predict --out` wrote."
    try:
        rows = read_csv(path)
        if "share" in rows:
            raise UserError(f"{path} is a classifier's, which counts crops and not fields. Predict with a detector.")
        units = [unit for unit in UNITS if unit in rows or unit == "per_field"]
        rows = rows[["specimen", "label", *units, *rows.columns.intersection(["patient", "in_training"])]]
        rows = rows.astype(dict.fromkeys(units, float))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UserError(f"{folder} has no specimens.csv. {fix}") from error
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} is not as `predict` wrote it ({error}). {fix}") from error
    stored = folder / PROVENANCE_FILE
    rows = rows.assign(patient=rows.get("patient", ""), in_training=rows.get("in_training", UNKNOWN))
    return rows, Provenance.read(stored) if stored.exists() else None


def _about_specimens(
    predicted: pd.DataFrame, manual: pd.DataFrame, provenance: Provenance | None, sheet: Path
) -> pd.DataFrame:
    """Each predicted specimen's `patient` from either source, its `group` and `in_training`."""
    about = predicted.groupby("specimen")[["patient", "in_training"]].first()
    stated = manual.groupby("specimen")["patient"].first().reindex(about.index, fill_value="")
    both = (stated != "") & (about["patient"] != "")
    if len(other := about[both & (stated.map(identifier) != about["patient"].map(identifier))]):
        name = other.index[0]
        raise UserError(
            f"The patient of {name} is {stated[name]} in {sheet}, but {other['patient'][name]} in the predictions. "
            "Correct one, or ignore the sheet's column with --columns patient=."
        )
    # `predict` could not look up the patients that only this sheet names.
    if len(new := stated[(stated != "") & ~both & ~about["in_training"].isin([BY_PHOTO, BY_ID])]):
        about.loc[new.index, "in_training"] = provenance.in_training(new) if provenance else UNKNOWN
    about["patient"] = about["patient"].where(about["patient"] != "", stated)
    return about.assign(group=about["patient"].map(loose_id).where(about["patient"] != "", " " + about.index))


def _unseen(about: pd.DataFrame, counted_by_hand: pd.Series, other_patients: bool, cautions: list[str]) -> pd.DataFrame:
    """Those with manual counts, without any specimen of a patient that the model was trained on."""
    known = about["in_training"].isin([BY_PHOTO] if other_patients else [BY_PHOTO, BY_ID])
    about = about.assign(seen=about["group"].isin(about["group"][known])).loc[counted_by_hand.unique()]
    if not other_patients and (about["in_training"][~about["seen"]] == UNKNOWN).any():
        raise UserError(
            "These predictions do not tell which patients the model was trained on, so those cannot be left out. Run "
            "predict again with the folder of the model's study. If these are other patients, add --other-patients."
        )
    if len(seen := about.index[about["seen"]]):
        text = f"Left out {counted(len(seen), 'specimen')} that the model was trained on: {some(seen, MOST_NAMED)}."
        if (about["in_training"] == BY_ID).any() and not other_patients:
            text += " Some match the training data only by their id. If these are other patients, add --other-patients."
        if about["seen"].all():
            raise UserError(f"No specimen is left to compare. {text}")
        cautions.append(text)
    return about[~about["seen"]]


def _paired(manual: pd.DataFrame, predicted: pd.DataFrame, about: pd.DataFrame, cautions: list[str]) -> pd.DataFrame:
    if len(about) > MOST_SPECIMENS:
        raise UserError(f"{len(about):,} specimens are past the limit of {MOST_SPECIMENS:,}. Divide the sheet.")
    keys = ["specimen", "label"]
    pairs = predicted[[*keys, "predicted"]].merge(about["patient"], left_on="specimen", right_index=True)
    pairs = pairs.merge(manual[[*keys, "manual"]], "left", keys)
    for label, own in pairs[pairs["manual"].isna()].groupby("label"):
        listed = "any specimen" if len(own) == len(about) else some(own["specimen"], MOST_NAMED)
        cautions.append(f"{label} has no manual count for {listed}. That is left out; write 0 where none was seen.")
    if (pairs := pairs.dropna(subset="manual")).empty:
        raise UserError("The sheet has no count for any predicted specimen. Fill in its counts.")
    pairs = pairs[["specimen", "patient", "label", "manual", "predicted"]].reset_index(drop=True)
    return pairs.assign(difference=pairs["predicted"] - pairs["manual"])


def _columns(figures: Figures) -> dict[str, float]:
    return {
        name + end: value
        for name, own in figures.items()
        for end, value in zip(("", "_low", "_high"), own, strict=True)
    }


def _grade(pairs: pd.DataFrame, own: pd.DataFrame, scale: Grades, patients: Patients, row: dict[str, Any]) -> Any:
    """Add one class's grades to the pairs and their figures to its row. Gives its agreement table."""
    steps = scale.scale(row["label"])
    first_positive = list(steps)[1]
    names = [name or f"under {first_positive:g}" for name in steps.values()]
    ranks = {method: scale.ranks(row["label"], own[method]) for method in ("manual", "predicted")}
    row |= {"positive_from": first_positive} | _columns(compare_grades(ranks["manual"], ranks["predicted"], patients))
    for method, places in ranks.items():
        pairs.loc[own.index, f"{method}_grade"] = [names[place] for place in places]
    grades = pairs.loc[own.index, ["label", "manual_grade", "predicted_grade"]]
    every = pd.MultiIndex.from_product([[row["label"]], *[dict.fromkeys(names)] * 2], names=list(grades))
    return grades.value_counts().reindex(every, fill_value=0).rename("specimens").reset_index()


def _on_the_evidence(agreement: pd.DataFrame, level: str, *, graded: bool) -> list[str]:
    cautions, fewest = [], agreement["patients"].min()
    if fewest < FEWEST_PATIENTS:
        cautions.append(f"A class with under {FEWEST_PATIENTS} {level}s gets no bootstrap CIs. Count more specimens.")
    elif fewest < ENOUGH_PATIENTS:
        cautions.append(
            f"With only {fewest} {level}s the CIs are rough, and the CIs of the limits of agreement are too narrow."
        )
    if len(flat := agreement["label"][agreement["slope"].isna()]):
        cautions.append(
            f"There is no slope for {some(flat)}: the manual counts hardly differ, or fall as the predicted rise."
        )
    if graded and len(ungraded := agreement["label"][agreement.reindex(columns=["positive_from"]).isna().all(axis=1)]):
        cautions.append(f"The sheet of grades has no positive grade for {some(ungraded)}.")
    return cautions
