"""From a data set's settings to its checked table."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import option
from urine_lab.data.columns import key_of
from urine_lab.data.declared_sizes import reconcile_sizes
from urine_lab.data.depth import Depths
from urine_lab.data.groups import assign_groups
from urine_lab.data.locate import locate
from urine_lab.data.metadata import (
    FACTS,
    IDS,
    ImageSheet,
    by_specimen,
    open_metadata,
    placeholders,
    read_facts,
    tie_to_images,
    unused_ids,
)
from urine_lab.data.notes import Note, refuse
from urine_lab.data.objects import check_boxes, map_labels
from urine_lab.data.pixel_sizes import settle_pixel_sizes
from urine_lab.data.probing import probe
from urine_lab.data.readers import read
from urine_lab.data.readers.reading import Reading, partition_named, partition_of
from urine_lab.data.repeats import repeated_fields
from urine_lab.data.source import Source
from urine_lab.data.table import CORNERS, Table


def load_table(
    source: Source,
    workdir: Path,
    cache: Path,
    *,
    lenient: bool = False,
    for_model: Callable[[Depths], Depths] = lambda depths: depths,
) -> Table:
    """With `lenient`, each fault is a note instead of an error, and the table holds whatever could be read.

    `for_model` adapts the photos' depths to a model's.
    """
    return table_of(source, *read_source(source, workdir, cache), cache, lenient=lenient, for_model=for_model)


def read_source(source: Source, workdir: Path, cache: Path) -> tuple[Path, Reading]:
    root = locate(source, workdir, cache)
    given = [
        Path(path).expanduser().resolve() for path in (source.metadata, source.prevalence) if isinstance(path, str)
    ]
    return root, read(root, source.format, dict(source), given)


def metadata_path(source: Source) -> Path:
    if not (path := Path(source.metadata or "").expanduser()).is_file():
        raise UserError(f"{path} does not exist, or is no file. Check the path.")
    return path


def table_of(
    source: Source,
    root: Path,
    reading: Reading,
    cache: Path,
    *,
    for_model: Callable[[Depths], Depths],
    lenient: bool = False,
    tied: list[ImageSheet] | None = None,
) -> Table:
    """`tied` is the metadata, where it has been read already."""
    notes, faults, partitions = list(reading.notes), list(reading.faults), dict(reading.partitions)

    sheets = _sheets(source, root, reading, tied, notes, faults)
    used = [own for own, roles in sheets if roles]
    facts = read_facts(used, max((roles for _, roles in sheets), key=len), faults) if used else None
    if facts is not None:
        empty = facts.index[facts["empty"]]
        if labelled := sorted(set(empty) & set(reading.objects["image"])):
            text = f"{source.metadata or root} marks images as empty that have labels: {some(labelled)}."
            faults.append(Note(f"{text} Correct one of the two.", "conflicting", labelled))
        partitions = {name: partition_of(name) for name in empty} | partitions
        for name, stated in facts["partition"].map(partition_named).items():
            if stated and name in partitions:
                if partitions[name] not in ("", stated):
                    text = f"The sheet puts {name} in {stated}, and its labels put it in {partitions[name]}."
                    faults.append(
                        Note(f"{text} Correct one, or ignore the sheet's column with {option('columns')}.", "leak")
                    )
                partitions[name] = stated
        notes += [
            Note(
                f"{text} That looks like a placeholder, not an id. Images with the same placeholder share a group.",
                "ids",
            )
            for text in placeholders(facts)
        ]
    if not lenient:
        refuse(faults)
    if unlabelled := [name for name in reading.images if name not in partitions]:
        text = f"Left out {counted(len(unlabelled), 'image')} without labels: {some(unlabelled, 3)}."
        notes.append(Note(text, "unlabelled", unlabelled))

    images, depths, broken, about_depth = probe(root, sorted(partitions), cache, source.bit_depth, for_model)
    notes += about_depth
    if broken:
        listed = some(f"{root / name} ({cause})" for name, cause in broken.items())
        text = f"Cannot read {listed}. Replace such files or move them out of {root}."
        faults.append(Note(text, "unreadable", broken))
    objects = reading.objects[~reading.objects["image"].isin(broken)]
    images, objects = reconcile_sizes(root, reading.declared_sizes, images, objects, notes, faults)
    if len(blank := images.index.difference(pd.Index(objects["image"]))):
        notes.append(
            Note(
                f"Took {counted(len(blank), 'labelled image')} without boxes as empty: {some(blank, 3)}.",
                "empty",
                blank,
            )
        )
    objects = check_boxes(map_labels(objects, source, notes, faults), images, reading.relative, notes, reading.boxed)
    # One order, however the files list them, so that equal data gives equal splits and run ids.
    objects = objects.sort_values(["image", *CORNERS, "label"], ignore_index=True)

    repeats = repeated_fields(objects, images)
    images["partition"] = images.index.map(partitions).astype(str)
    by_sheet = any("patient" in roles for _, roles in sheets)
    groups, level = assign_groups(
        source, images, facts if by_sheet else None, reading.folder_groups, repeats, notes, faults
    )
    images = images.join(groups)
    for own, roles in sheets:
        faults += unused_ids(own, images["group"], images["specimen"] if "patient" in roles else None)
    images["site"] = "" if facts is None else facts["site"].reindex(images.index, fill_value="")
    images["site"] = images["site"].replace("", source.site or "")
    stated = pd.Series(source.pixel_size, images.index, float)
    stated = stated if facts is None else facts["pixel_size"].reindex(images.index).fillna(stated)
    images["pixel_size"] = settle_pixel_sizes(images["pixel_size"], stated, notes)
    if not lenient:
        refuse(faults)

    if len(copies := images[images["digest"].duplicated(keep=False)].sort_values("digest", kind="stable").index):
        sets = copies.groupby(images["digest"][copies]).values()
        notes.append(Note(f"Identical images share a group: {some(copies, 4)}.", "duplicate", cases=sets))
    if again := [name for names in repeats for name in names]:
        text = f"{len(again)} photos show {counted(len(repeats), 'field')} more than once"
        text += ", and the photos of each field share a group"
        notes.append(Note(f"{text}: {some(again, 4)}.", "repeated field", cases=repeats))
    problems_first = sorted(dict.fromkeys([*faults, *notes]), key=lambda note: not note.kind)
    return Table(root, images, objects, reading.boxed, level, tuple(problems_first), repeats, depths)


def _sheets(
    source: Source, root: Path, reading: Reading, given: list[ImageSheet] | None, notes: list[Note], faults: list[Note]
) -> list[tuple[ImageSheet, tuple[str, ...]]]:
    """Every sheet that names images, with the facts that are taken from it."""
    sheets: list[tuple[ImageSheet, tuple[str, ...]]]
    if source.metadata:
        path = metadata_path(source)
        try:
            given = given or tie_to_images(open_metadata(path, source.columns), reading.images, notes, faults)
        except UserError as error:
            faults.append(Note(str(error), "unreadable"))
        same = [own for own in reading.sheets if own.sheet.path.resolve() == path.resolve()]
        sheets = [(own, FACTS) for own in same or given or []] + [(own, ()) for own in reading.sheets if not same]
    else:
        by_sheet = not (source.group_pattern or source.independent) and any(own.names_ids for own in reading.sheets)
        roles = FACTS if by_sheet else FACTS[len(IDS) :]
        sheets = [
            (own, roles if any(role in own.sheet for role in set(roles) - set(own.roles)) else ())
            for own in reading.sheets
        ]

    for sheet in reading.specimen_sheets:
        if tied := [own for own, roles in sheets if "patient" in roles and "specimen" in own.sheet]:
            sheets.append((by_specimen(sheet, tied), FACTS))
        else:
            notes.append(Note(f"Ignored {sheet}: no sheet gives the images' specimens.", "ids"))
    for own, roles in sheets:
        path = own.sheet.path
        notes.append(
            own.sheet.account([*own.roles, *roles], str(path.relative_to(root) if path.is_relative_to(root) else path))
        )
    headers = {key_of(header) for own, _ in sheets for header in own.sheet.cells}
    if headers and (unknown := [header for header in source.columns or () if key_of(header) not in headers]):
        faults.append(Note(f"{option('columns')} names {some(unknown)}, but no sheet has such a column.", "unreadable"))
    return sheets
