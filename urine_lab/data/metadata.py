"""What sheets say of each image: its patient, specimen, site and pixel size, and whether it is empty."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import option
from urine_lab.data.columns import holds_codes, is_counter, looks_like_id, pixel_size_unit, remark_in
from urine_lab.data.file_index import FileIndex, comparable, original_name
from urine_lab.data.ids import damaged_ids, identifier, one_spelling
from urine_lab.data.notes import Note
from urine_lab.data.sheets import Columns, Sheet, Workbook, is_error, numbers, other_worksheets, read_workbook
from urine_lab.data.units import PLAUSIBLE_PIXEL_SIZES

IDS = ("patient", "specimen")
FACTS = (*IDS, "site", "pixel_size", "empty", "partition")
_YES, _NO = ("true", "yes", "y", "1", "x"), ("false", "no", "n", "0", "")


@dataclass(frozen=True)
class ImageSheet:
    """A sheet whose rows have been tied to images."""

    sheet: Sheet
    images: pd.Series  # by line; a line is repeated where its name stands for several files
    roles: tuple[str, ...] = ("file",)  # those that have been used already

    @property
    def names_ids(self) -> bool:
        return any((self.sheet[role] != "").any() for role in IDS)


def is_metadata(roles: set[str]) -> bool:
    """A table of files and ids, or one that gives each specimen's patient."""
    return len(roles & {"file", *IDS}) >= 2


def open_metadata(path: Path, columns: Columns | None) -> Workbook:
    workbook = read_workbook(path, is_metadata, columns)
    if not any("file" in sheet for sheet in workbook.sheets):
        rows = (row for rows in workbook.others.values() for row in rows)
        found = some(filter(None, max(rows, key=lambda row: sum(map(bool, row)), default=[])), 12)
        only = f", only {found}" if found else ""
        raise UserError(
            f"{path} has no header with the columns file and patient (or specimen){only}. "
            f"Add one, or say which columns they are, as in {option('columns', {'Bild': 'file', 'Fall': 'patient'})}."
        )
    return workbook


def tie_to_images(
    workbook: Workbook, images: Sequence[str], notes: list[Note], faults: list[Note], *, only_these: bool = False
) -> list[ImageSheet]:
    """With `only_these`, rows that name another folder are passed over, if any row names that of an image."""
    renamed: dict[str, list[str]] = {}
    for name in images:
        if (original := original_name(name)) != os.path.basename(name):
            renamed.setdefault(original, []).append(name)
    index, originals = FileIndex(images), FileIndex(list(renamed))
    own_folders = {comparable(os.path.basename(os.path.dirname(name))) for name in images}

    tied = []
    for sheet in (sheet for sheet in workbook.sheets if "file" in sheet):
        given = sheet["file"]
        if only_these:
            folders = given.str.extract(r"([^/\\]+)[/\\][^/\\]+$", expand=False).map(comparable, na_action="ignore")
            given = given[ours | folders.isna()] if (ours := folders.isin(own_folders)).any() else given
        files = index.resolve(sheet, given, faults)
        files = files.fillna(originals.resolve(sheet, given[files.isna()], faults)).dropna()
        if len(others := sheet["file"].drop(files.index)):
            text = f"{sheet}: ignored {counted(len(others), 'row')} for files that are not here: {some(others, 3)}."
            notes.append(Note(text))
        tied.append(ImageSheet(sheet, files.map(lambda name: renamed.get(name, [name])).explode().astype(str)))
    for sheet in (sheet for sheet in workbook.sheets if "file" not in sheet):
        tied += [by_specimen(sheet, tied)]
    notes += other_worksheets(workbook, str(workbook.path))
    faults += worksheets_that_name_images(workbook, index, "file and patient (or specimen)")
    if not any("patient" in own.sheet for own in tied):
        faults += _worksheets_of_patients(
            workbook, {identifier(cell) for own in tied for cell in own.sheet["specimen"]}
        )
    return tied


def by_specimen(sheet: Sheet, tied: list[ImageSheet]) -> ImageSheet:
    """A worksheet of specimens speaks of the images that the others give these specimens."""
    known = pd.concat(
        pd.DataFrame({"image": own.images, "id": own.sheet["specimen"][own.images.index].map(identifier)})
        for own in tied
    )
    lines = sheet["specimen"].map(identifier).rename("id").rename_axis("line").reset_index()
    pairs = lines[lines["id"] != ""].merge(known.drop_duplicates(), on="id")
    return ImageSheet(sheet, pairs.set_index("line")["image"], ())


def _worksheets_of_patients(workbook: Workbook, specimens: set[str]) -> list[Note]:
    return [
        Note(
            f"{workbook.path}, worksheet '{name}' seems to give the specimens' patients, but was not read. Give it a "
            f"row for each specimen and the columns specimen and patient, or name them with {option('columns')}.",
            "ids",
        )
        for name, rows in workbook.others.items()
        if any(map(looks_like_id, cells := [cell for row in rows for cell in row if cell]))
        and any(not cell.isdigit() or len(cell) > 3 for cell in specimens & set(map(identifier, cells)))
    ]


def worksheets_that_name_images(workbook: Workbook, index: FileIndex, expected: str) -> list[Note]:
    return [
        Note(
            f"{workbook.path}, worksheet '{name}' names images, but was not read, since it has no header with the "
            f"columns {expected}. Give it that header, or move it to another file.",
            "unread",
        )
        for name, rows in workbook.others.items()
        if any("." in cell and not cell[-1].isdigit() and index.matches(cell.strip()) for row in rows for cell in row)
    ]


def read_facts(sheets: Sequence[ImageSheet], roles: Collection[str], faults: list[Note]) -> pd.DataFrame:
    """The `FACTS` of each image that has a sound row, and its ids `_as_written`. Other roles stay empty."""
    parts = [_facts_in(own, roles, faults).assign(sheet=at) for at, own in enumerate(sheets)]
    rows = pd.concat(parts).rename_axis("line").reset_index()
    for role in IDS:
        rows[f"{role}_as_written"], rows[role] = rows[role], rows[role].map(identifier, na_action="ignore")
    rows["site"] = one_spelling(rows["site"].dropna())
    facts = rows.groupby("image").first()

    def refuse_rows(faulty: pd.Series, problem: str, kind: str) -> None:
        for at, own in rows[faulty].drop_duplicates("image").groupby("sheet"):
            images = own.drop_duplicates("line").set_index("line")["image"]
            faults.extend(sheets[at].sheet.faults(images != "", lambda line: f"{images[line]} {problem}", kind))  # noqa: B023

    for role in FACTS:
        differs = rows[role].notna() & (rows[role] != rows["image"].map(facts[role]))
        refuse_rows(differs, f"has an earlier row with another {role.replace('_', ' ')}. Correct one.", "conflicting")
    if "patient" in roles:
        nameless = facts.index[facts["patient"].isna() & facts["specimen"].isna()]
        refuse_rows(rows["image"].isin(nameless) & rows["sound"], "has no patient or specimen. Fill one in.", "ids")
        problem = (
            "has no patient. Each patient is named only once, so the sheet may have lost its merged cells. Fill in "
            "the patient on every row; if a patient is unknown, enter the specimen's id instead."
        )
        refuse_rows(rows["image"].isin(_under_merged_cells(facts)) & rows["sound"], problem, "ids")
        facts = facts.drop(nameless)
    facts = facts.drop(rows["image"][~rows["sound"]], errors="ignore").drop(columns=["line", "sheet", "sound"])
    texts = [*IDS, *(f"{role}_as_written" for role in IDS), "site", "partition"]
    facts[texts] = facts[texts].astype(object).fillna("").astype(str)
    return facts.assign(empty=facts["empty"].eq(True), pixel_size=facts["pixel_size"].astype(float))


def _under_merged_cells(facts: pd.DataFrame) -> pd.Index:
    named = facts.dropna(subset="patient")
    lacking = facts["patient"].isna() & facts["specimen"].notna() & ~facts["specimen"].isin(named["specimen"])
    once = len(named) and not named["patient"].duplicated().any()
    return facts.index[lacking & (facts["line"] > named["line"].min()) & bool(once)]


def _facts_in(own: ImageSheet, roles: Collection[str], faults: list[Note]) -> pd.DataFrame:
    sheet, lines = own.sheet, own.images.index.unique()
    used = [role for role in roles if role in sheet]
    # A label sheet's rows have been checked by its reader.
    faults += (note for note in sheet.only(lines).check([*own.roles[:1], *used]) if note not in faults)
    cells = pd.DataFrame({role: sheet[role][lines] if role in used else "" for role in FACTS}, lines, dtype=str)
    sound = ~pd.concat([is_error(cells[role]) for role in FACTS], axis=1).any(axis=1)
    for role in (role for role in IDS if role in used):
        damaged, why = damaged_ids(sheet, role, lines)
        sound &= ~damaged
        faults += why
    empty = cells["empty"].str.casefold()
    unclear = ~empty.isin(_YES + _NO) & sound
    faults += sheet.faults(unclear, lambda line: f"'{cells['empty'][line]}' under 'empty' is neither yes nor no.")
    facts = cells.mask(cells == "").assign(empty=empty.isin(_YES).astype(object).mask(empty == ""), sound=sound)
    facts["pixel_size"] = _pixel_sizes(sheet, lines, faults) if "pixel_size" in used else float("nan")
    facts.loc[~sound, list(IDS)] = None
    return facts.loc[own.images.index].assign(image=own.images.array)


def _pixel_sizes(sheet: Sheet, lines: pd.Index, faults: list[Note]) -> pd.Series:
    """In micrometres. The unit may stand in the header or in each cell."""
    cells = sheet["pixel_size"][lines]
    header = str(cells.name)
    if not (usual := pixel_size_unit(header)) and remark_in(header):
        faults.append(Note(f"{sheet}: the unit of '{header}' is not known. Write µm or nm.", "unreadable"))
    units = {cell: pixel_size_unit(re.sub(r"^[\d.,]+", "", cell)) for cell in cells.unique()}
    bare = cells.map(lambda cell: re.sub(r"(?<=[\d.])\s*[^\d.,]+$", "", cell) if units[cell] else cell).astype(str)
    values = numbers(sheet, bare, faults, optional=True)
    factors = pd.DataFrame([units[cell] or usual or (1, False) for cell in cells], lines, ["length", "inverse"])
    sizes = (values.mask(factors["inverse"].astype(bool), 1 / values) * factors["length"]).astype(float).round(9)
    odd = sizes.notna() & ~sizes.between(*PLAUSIBLE_PIXEL_SIZES)
    problem = "gives a pixel size of {:g} µm, which no microscope has. Correct it, or put its unit in the header."
    faults += sheet.faults(odd, lambda line: f"'{cells[line]}' {problem.format(sizes[line])}")
    return sizes.mask(odd)


def specimen_names(facts: pd.DataFrame) -> pd.Series:
    """As written in a metadata sheet, with the patient in front where specimens are numbered within patients."""
    patient, specimen = facts["patient_as_written"], facts["specimen_as_written"]
    both = facts[(facts["patient"] != "") & (facts["specimen"] != "")]
    if both.groupby("specimen")["patient"].nunique().max() > 1:
        return (patient + " " + specimen).str.strip()
    return specimen.where(specimen != "", patient)


def placeholders(facts: pd.DataFrame, roles: Collection[str] = IDS) -> list[str]:
    """Sentences on the ids that only say that the id is unknown."""
    sentences = []
    for role in roles:
        if len(unknown := facts[role][facts[role].str.fullmatch(r"n/?a|nan|none|null|unknown|missing|[?.-]+")]):
            listed = some(f"'{text}'" for text in unknown.unique())
            sentences.append(f"The {role} of {counted(len(unknown), 'image')} is {listed}, as for {unknown.index[0]}.")
    return sentences


def unused_ids(own: ImageSheet, groups: pd.Series, specimens: pd.Series | None) -> list[Note]:
    """Faults for the columns that look like ids, were not used, and would have grouped these images otherwise.

    `specimens` is given where the sheet's own ids made the groups.
    """
    sheet, faults = own.sheet, []
    images = own.images[own.images.isin(groups.index)]
    taken = {
        sheet.headers[role][0] for role in (*own.roles, *FACTS[0 if specimens is not None else 2 :]) if role in sheet
    }
    # Where no column names the patient, one under an unknown header may.
    patient_wanted = specimens is not None and "patient" not in sheet
    for header in (header for header in sheet.cells if header not in taken | sheet.silenced):
        if not (looks_like_id(header) or (patient_wanted and holds_codes(header, set(sheet.cells[header]) - {""}))):
            continue
        rows = pd.DataFrame({"image": images.array, "id": sheet.cells[header][images.index].map(identifier).array})
        rows = rows[rows["id"] != ""].drop_duplicates()
        is_id = any(header in sheet.headers.get(role, ()) for role in IDS)
        of_objects, constant = rows["image"].duplicated().any(), rows["id"].nunique() < 2
        if (not is_id and (of_objects or constant)) or (is_counter(header) and rows["id"].is_unique):
            continue
        joins = rows["image"].map(groups).groupby(rows["id"]).nunique().max() > 1
        divides = (
            specimens is not None
            and looks_like_id(header)
            and rows["id"].groupby(rows["image"].map(specimens)).nunique().max() > 1
        )
        if joins or divides:
            use = "Leave out the option that gives the groups" if specimens is None else ""
            name = f"say what it is with {option('columns', {header: 'patient'})} (or specimen)"
            fix = f"{use} and {name}" if use and not is_id else use or name[0].upper() + name[1:]
            text = (
                f"{sheet}: the column '{header}' looks like the id of a patient or a specimen, but it is not used, and "
                f"it would group the images differently. {fix}, or ignore the column with "
                f"{option('columns', {header: None})}."
            )
            faults.append(Note(text, "ids"))
    return faults
