"""A lab's sheet of manual counts, and the predicted specimen that each of its rows speaks of."""

import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.data.file_index import comparable
from urine_lab.data.ids import damaged_ids, identifier, loose_id
from urine_lab.data.metadata import IDS
from urine_lab.data.notes import Note, refuse
from urine_lab.data.sheets import Columns, Sheet, numbers, whole_table
from urine_lab.inference.grades import UNITS

_EXPECTED = "specimen, class and per field (or per HPF), and a row for each specimen and class"
MOST_NAMED = 30


class ManualCounts(NamedTuple):
    rows: pd.DataFrame  # `specimen` and `label` as the predictions spell them, `patient` and the `manual` count
    unit: str
    inputs: list[str]
    cautions: list[str]


def _is_header(roles: set[str]) -> bool:
    return "label" in roles and not roles.isdisjoint(IDS) and not roles.isdisjoint(UNITS)


def read_manual_counts(
    path: Path, predicted: pd.DataFrame, labels: Mapping[str, str | None], columns: Columns | None
) -> ManualCounts:
    sheets, notes = whole_table(path, _is_header, _EXPECTED, [*IDS, "label", *UNITS], columns)
    units = {unit for unit in UNITS for sheet in sheets if unit in sheet}
    if len(units) > 1:
        raise UserError(
            f"{path} has counts both per field and per HPF. Ignore one column, as in --columns 'per field='."
        )
    if (unit := units.pop()) not in predicted:
        raise UserError(f"{path} counts per HPF, and the predictions do not. Run predict with --field-number.")
    faults: list[Note] = []
    rows = pd.concat([_rows_of(sheet, unit, faults) for sheet in sheets], ignore_index=True)
    refuse(faults, audited=False)
    if rows["manual"].isna().all():
        raise UserError(f"{path} has no count under its header. Fill them in.")

    cautions: list[str] = []
    rows["label"] = _classes(rows["given"], sorted(predicted["label"].unique()), labels, path, cautions)
    rows["specimen"] = _specimens(rows, pd.Series(predicted["specimen"].unique()), path, cautions)
    rows = rows.dropna(subset=["specimen", "label"])
    if len(twice := rows[rows.assign(given=rows["given"].map(comparable)).duplicated(["specimen", "given"])]):
        place, name, label = twice.iloc[0][["place", "name", "given"]]
        raise UserError(
            f"{place}: {name} has an earlier row for {label}. Keep one row. If it was counted twice, enter the mean."
        )
    patients = rows["patient"][rows["patient"] != ""].groupby(rows["specimen"])
    if shared := [name for name, own in patients if own.map(identifier).nunique() > 1]:
        raise UserError(f"{path} gives the specimen {shared[0]} more than one patient. Correct it.")

    # Classes that --labels merges are added up, and the sum is unknown if one of them is.
    parts = rows["given"].map(comparable).groupby(rows["label"]).transform("nunique")
    cells = rows.assign(parts=parts).groupby(["specimen", "label"])
    counts = cells["manual"].sum().where(cells["manual"].count() == cells["parts"].first()).dropna().reset_index()
    counts["patient"] = counts["specimen"].map(patients.first().to_dict()).astype(str).fillna("")
    return ManualCounts(counts, unit, list(notes), cautions)


def _rows_of(sheet: Sheet, unit: str, faults: list[Note]) -> pd.DataFrame:
    role = "specimen" if "specimen" in sheet else "patient"
    names, counts = sheet[role], numbers(sheet, sheet[unit], faults, optional=True)
    faults += sheet.faults(counts < 0, lambda _: "a count cannot be negative.")
    faults += sheet.faults(names == "", lambda _: f"the {role} is missing. Fill it in on every row.")
    faults += sheet.faults(sheet["label"] == "", lambda _: "the class is missing. Fill it in.")
    faults += (note for own in IDS if own in sheet for note in damaged_ids(sheet, own, names.index)[1])
    places = [f"{sheet}, line {line}" for line in names.index]
    return pd.DataFrame(
        {"name": names, "patient": sheet["patient"], "given": sheet["label"], "manual": counts, "place": places}
    )


def _classes(
    given: pd.Series, classes: list[str], labels: Mapping[str, str | None], path: Path, cautions: list[str]
) -> pd.Series:
    ours: dict[str, str | None] = {comparable(name): name for name in classes}
    keys, spelt = given.map(comparable), dict(ours)
    for theirs, target in labels.items():
        if comparable(theirs) not in set(keys):
            raise UserError(f"--labels names '{theirs}', but the classes in {path} are {some(given.unique(), 30)}.")
        if target and comparable(target) not in spelt:
            raise UserError(f"--labels {theirs}={target}: the model's classes are {some(classes, 30)}.")
        ours[comparable(theirs)] = spelt[comparable(target)] if target else None
    named = keys.map(ours)
    if len(unknown := given[~keys.isin(ours)].unique()) or named.isna().all():
        text = (
            f"The model does not count these classes of {path}: {some(unknown, MOST_NAMED)}. Its own are "
            f"{some(classes, MOST_NAMED)}; if one is meant, say so with --labels THEIRS=OURS."
        )
        if named.isna().all():
            raise UserError(text)
        cautions.append(text)
    return named


def _specimens(rows: pd.DataFrame, predicted: pd.Series, path: Path, cautions: list[str]) -> pd.Series:
    # `predict` puts the patient in front where specimens are numbered within patients, and names folders by their path.
    whole = (rows["patient"] + " " + rows["name"]).map(identifier).where(rows["patient"] != "")
    ids, folders = predicted.map(identifier), predicted.map(posixpath.basename).map(identifier)
    ways = [
        (whole, ids),
        (rows["name"], predicted),
        (rows["name"].map(identifier), ids),
        (rows["name"].map(identifier), folders),
    ]
    found = pd.Series(None, rows.index, object)
    for theirs, ours in ways:
        open_keys = theirs[found.isna()]
        if len(unclear := open_keys[open_keys.isin(ours[ours.duplicated()])]):
            place, name = rows.loc[unclear.index[0], ["place", "name"]]
            raise UserError(f"{place}: '{name}' could be {some(predicted[ours == unclear.iloc[0]])}. Write it in full.")
        found = found.fillna(open_keys.map(dict(zip(ours, predicted, strict=True))))

    only_manual, only_predicted = rows["name"][found.isna()].unique(), predicted[~predicted.isin(found)]
    if found.isna().all():
        raise UserError(
            f"No specimen of {path} ({some(only_manual, 3)}) is among the predicted ones ({some(predicted, 3)}). "
            "Use the names in specimens.csv, or give predict a --metadata sheet with yours."
        )
    for names, lacking in ((only_manual, "predicted"), (only_predicted, "manual")):
        if len(names):
            cautions.append(
                f"Left out {counted(len(names), 'specimen')} without {lacking} counts: {some(names, MOST_NAMED)}."
            )
    near = {loose_id(name): name for name in only_predicted}
    if alike := [f"{name} and {near[loose_id(name)]}" for name in only_manual if loose_id(name) in near]:
        cautions.append(f"These look like two spellings of one specimen: {some(alike)}. If so, correct the sheet.")
    return found
