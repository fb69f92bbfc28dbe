"""Reading a folder in its layout, and accounting for every file in it.

Each module here that has a `LAYOUT` is a `dataset.format`.
"""

import pkgutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import option
from urine_lab.core.parts import TARGET, blamed_on, build_callable, locate
from urine_lab.data.images import is_image
from urine_lab.data.listing import list_folder
from urine_lab.data.notes import Note
from urine_lab.data.readers.pairing import stem_of
from urine_lab.data.readers.patient_sheets import patient_sheets
from urine_lab.data.readers.prelabels import unsaved_prelabels
from urine_lab.data.readers.reading import OBJECT_COLUMNS, Layout, Reading
from urine_lab.data.readers.strays import Strays, mask_images, summarise
from urine_lab.data.sheets import read_workbook
from urine_lab.data.worksheets import SHEET_SUFFIXES

FALLBACK = "folders"


def _layouts() -> dict[str, Layout]:
    modules = {found.name: import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)}
    layouts = [(name, module.LAYOUT) for name, module in modules.items() if hasattr(module, "LAYOUT")]
    return dict(sorted(layouts, key=lambda named: named[1].rank))


def read(
    root: Path, layout: str | dict[str, Any], options: Mapping[str, Any] | None = None, given: Collection[Path] = ()
) -> Reading:
    """`options` are those of the data set, and `given` the sheets that they name.

    With `auto`, a label file that is not read is a fault. Where the user names the layout, it is only listed.
    """
    layouts, options = _layouts(), options or {}
    if not isinstance(layout, str) or "." in layout:
        part = {TARGET: layout} if isinstance(layout, str) else layout
        layout = str(part[TARGET])
        layouts = {layout: _own_layout(part)}
    if layout != "auto" and layout not in layouts:
        raise UserError(f"{option('format', layout)}: choose auto, {', '.join(layouts)}.")
    listing = list_folder(root)
    prelabels = unsaved_prelabels(root, listing.files)
    masks = mask_images(listing.files) if layout != FALLBACK else []
    files = _without(listing.files, prelabels, listing.other_pictures)
    notes, faults = listing.notes(), [_unreadable(root, name, why) for name, why in listing.unreadable.items()]
    if not (images := _without(list(filter(is_image, files)), masks)):
        text = f"{root} holds no images (JPEG, PNG, BMP, TIFF or WebP). Check {option('root')}."
        raise UserError("\n".join([text, *faults[:3], *notes]))
    if prelabels:
        text = (
            f"Left out {counted(len(prelabels), 'file')} of predictions that no person has saved: {some(prelabels, 3)}."
        )
        notes.append(Note(f"{text} Check each in your labelling tool, and save it there.", "pre-labels"))

    def attempt(name: str, among: list[str]) -> Reading | None:
        own = {key: options[key] for key in layouts[name].options if key in options}
        return layouts[name].read(root, _without(among, masks), **own)

    strays = Strays(root, images)
    found: dict[str, Reading] = {}
    for name in [name for name in layouts if name != FALLBACK] if layout == "auto" else [layout]:
        if reading := attempt(name, _without(files, *(own.used or () for own in found.values()))):
            found[name] = reading
            if reading.used is None:
                break
    if layout == "auto":
        # A reader that got nothing from files which do not look like labels has only stumbled over them.
        found = {
            n: own for n, own in found.items() if own.partitions or any(map(strays.may_hold_labels, own.used or ()))
        }
    chosen = max(found, key=lambda name: _weight(found[name]), default="")
    reading = found.get(chosen) or _nothing(images)

    named = [name for name in files if name.lower().endswith(SHEET_SUFFIXES) and (root / name).resolve() in given]
    left = _without([*(name for name in files if not is_image(name)), *masks], reading.used or (), named)
    rivals = {name: own for name, own in found.items() if name != chosen}
    sheets = patient_sheets(root, _without(left, *(own.used or () for own in rivals.values())), images, options)
    if not options.get("metadata"):
        notes, faults, left = notes + sheets.notes, faults + sheets.faults, _without(left, sheets.used)
    left = _without(left, sheets.of_specimens)
    unread = [name for name in _without(left, sheets.used) if strays.may_hold_labels(name) or _read_by(name, rivals)]

    if layout == "auto" and reading.used is not None:
        if not chosen and not unread and not prelabels:
            faults += [_beside(root, folder) for folder in strays.beside_the_root()]
            reading, chosen = attempt(FALLBACK, files) or reading, FALLBACK
        faults += [*reading.doubts, *_unread(root, unread, chosen, reading, rivals)]
        left = _without(left, unread)
    if not reading.partitions and not reading.faults and not faults:
        expected = "; or ".join(own.expects for name, own in layouts.items() if layout in ("auto", name))
        others = [f"Not read: {summarise(left)}."] if left else []
        skipped = [note for note in notes if note.kind in ("", "pre-labels")]
        faults.append(
            Note(" ".join([f"Found no labels in {root}.", *skipped, *others, f"Expected {expected}."]), "unlabelled")
        )

    account = [Note(_account(chosen, reading))] if reading.partitions else []
    if left and reading.used is not None:
        account.append(Note(f"Ignored these other files: {summarise(left)}."))
    return replace(
        reading,
        sheets=reading.sheets + ([] if options.get("metadata") else sheets.tied),
        specimen_sheets=[sheet for own in sheets.of_specimens.values() for sheet in own],
        notes=[*account, *reading.notes, *notes],
        faults=[*reading.faults, *faults],
    )


def _own_layout(part: dict[str, Any]) -> Layout:
    """A `Layout`, or a function or class like its `read`."""
    found = locate(part[TARGET])
    layout = found if isinstance(found, Layout) else Layout(build_callable(part), f"labels that {part[TARGET]} reads")

    def checked(*arguments: Any, **options: Any) -> Reading | None:
        with blamed_on(part, "Cannot read the data with"):
            if not isinstance(reading := layout.read(*arguments, **options), Reading | None):
                raise TypeError("a reader must return a Reading, or None")
            if reading:
                _check_reading(reading, arguments[1])
        return reading

    return replace(layout, read=checked)


def _check_reading(reading: Reading, files: list[str]) -> None:
    if missing := [name for name in OBJECT_COLUMNS if name not in reading.objects]:
        raise ValueError(f"its objects lack the columns {some(missing)}")
    if unknown := sorted(map(str, {*reading.images, *reading.partitions, *reading.objects["image"]} - set(files))):
        raise ValueError(
            f"it names {some(unknown, 2)}; name each image as it stands in `files`, relative to the folder"
        )
    if unlisted := sorted(set(reading.objects["image"]) - set(reading.partitions)):
        raise ValueError(f"its partitions lack {some(unlisted, 2)}; list each labelled image there")
    if reading.relative and reading.objects["xmax"].astype(float).median() > 2:
        raise ValueError("its corners are in pixels, so it must set relative=False")


def _without(names: list[str], *others: Collection[str]) -> list[str]:
    unwanted = set().union(*others)
    return [name for name in names if name not in unwanted]


def _nothing(images: list[str]) -> Reading:
    return Reading(images, {}, pd.DataFrame(columns=OBJECT_COLUMNS), boxed=True, relative=False, used=[])


def _weight(reading: Reading) -> tuple[bool, bool, int]:
    """Of several layouts in one folder, an audit goes on with the heaviest."""
    return len(reading.objects) > 0, len(reading.objects) > 0 and reading.boxed, len(reading.partitions)


def _read_by(name: str, readings: dict[str, Reading]) -> str:
    return next((layout for layout, own in readings.items() if own.partitions and name in (own.used or ())), "")


def _account(layout: str, reading: Reading) -> str:
    stems = set(map(stem_of, reading.images))
    parts = (summarise(name for name in reading.used or () if (stem_of(name) in stems) == own) for own in (True, False))
    source = f", from {', '.join(filter(None, parts))}" if reading.used else ""
    return f"Layout: {layout}. It labels {counted(len(reading.partitions), 'image')}{source}."


def _unreadable(root: Path, name: str, why: str) -> Note:
    return Note(f"Cannot read {root}/{name}: {why}.", "unreadable")


def _beside(root: Path, folder: str) -> Note:
    text = (
        f"{folder} has label files for the images in {root}, but lies outside it. Give the folder that holds both. If "
        f"the images' folders are their classes, give {option('format', FALLBACK)}."
    )
    return Note(text, "unread")


def _unread(root: Path, names: list[str], chosen: str, reading: Reading, rivals: dict[str, Reading]) -> list[Note]:
    by_layout: dict[str, list[str]] = {}
    for name in names:
        by_layout.setdefault(_read_by(name, rivals), []).append(name)
    keep = f"to read only the {chosen} labels" if chosen else "if the images' folders are their classes"
    faults = []
    for layout, own in by_layout.items():
        if layout:
            beside = f"beside {chosen} labels in {summarise(reading.used or ())}"
            cause = f"They are {layout} labels, {beside}. Export all labels in one format"
        else:
            cause = f"{_why_not(root, own, rivals)} Convert them, or move them out of the folder"
        text = f"These files in {root} may hold labels, but were not read: {summarise(own)}. {cause}"
        faults.append(Note(f"{text}; or, {keep}, give {option('format', chosen or FALLBACK)}.", "unread"))
    return faults


def _why_not(root: Path, names: list[str], rivals: dict[str, Reading]) -> str:
    for own in rivals.values():
        if own.faults and not set(own.used or ()).isdisjoint(names):
            return own.faults[0]
    for name in (name for name in names if name.lower().endswith(SHEET_SUFFIXES)):
        try:
            read_workbook(root / name, lambda _: False)
        except UserError as error:
            return str(error)
        return f"If {name} has other names for the columns, give them as in {option('columns', {'Bild': 'file'})}."
    return "Their format is unknown, or they are a second set of labels, or the images that they name are not here."
