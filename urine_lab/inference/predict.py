"""From new photos to their particles, and each specimen's counts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import named_as_flags
from urine_lab.core.outputs import Output
from urine_lab.core.storage import write_text
from urine_lab.core.tables import as_csv, write_csv
from urine_lab.data.source import Source
from urine_lab.data.table import CORNERS
from urine_lab.inference.grades import Grades, check_units, graded
from urine_lab.inference.inputs import gather
from urine_lab.inference.looking import Looking, Seen
from urine_lab.inference.model import Model
from urine_lab.inference.optics import survey
from urine_lab.inference.prediction_page import COPIES, own_cautions, photo_entry, prediction_page
from urine_lab.inference.prelabels import PreLabels
from urine_lab.inference.provenance import PROVENANCE_FILE, Provenance
from urine_lab.inference.specimens import (
    about_specimens,
    count_table,
    identical_photos,
    summarise_crops,
    summarise_photos,
)
from urine_lab.reports.overlays import PhotoFolder

PART = 200  # photos whose particles are written together


@dataclass(frozen=True)
class Prediction:
    specimens: pd.DataFrame
    photos: int
    particles: int
    flagged: int
    unreadable: dict[str, str]  # with the cause
    cautions: list[str]
    inputs: list[str]  # the files and columns that were used and ignored
    rows: pd.DataFrame | None  # those of particles.csv, where no folder was given for it
    to_label: pd.DataFrame | None = None  # the photos that `choose` asked for, the most useful first


@dataclass
class _Tally:
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    rows: list[pd.DataFrame] = field(default_factory=list)
    flagged: int = 0
    for_the_page: dict[str, list[Any]] = field(default_factory=dict)  # by specimen


@named_as_flags()
def predict(
    model: Model | str | Path,
    images: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    metadata: str | Path | None = None,
    group_pattern: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    pixel_size: float | None = None,
    resize: float | None = None,
    bit_depth: int | None = None,
    field_number: float | None = None,
    grades: str | Path | None = None,
    voc: bool = False,
    coco: bool = False,
    yolo: bool = False,
    label_studio: bool = False,
    labels: Mapping[str, str | None] | None = None,
    min_score: float | None = None,
    choose: int | None = None,
    trust_code: bool = False,
) -> Prediction:
    """Write `particles.csv`, `specimens.csv` and `report.html` into `out`, or without it only return the tables.

    docs/prediction.md has the options.
    """
    given = [Path(images)] if isinstance(images, str | Path) else list(map(Path, images))
    output = Output(Path(out), "predict") if out else None
    columns = Source.custom(columns=columns).columns
    inputs = gather(given, Path(metadata) if metadata else None, group_pattern, columns, pixel_size)
    model, photos = model if isinstance(model, Model) else Model(model, trust_code=trust_code), inputs.photos
    scale = Grades(Path(grades), model.classes) if grades else None
    formats = {"voc": voc, "coco": coco, "yolo": yolo, "label_studio": label_studio}
    prelabels = PreLabels([name for name in formats if formats[name]], model.classes, labels or {}, min_score)
    _check(model, photos, field_number, scale, prelabels)
    chooser = None if choose is None else _chooser(model, choose)
    prelabels.check(photos, output.folder if output else None)
    depths, provenance = model.bundle.depths(inputs.depths(bit_depth)), Provenance.of(model.bundles)
    picture = partial(inputs.picture, depths=depths)
    optics = survey(model.bundle, photos, picture, resize)
    photos = photos.assign(zoom=optics.zooms, large_zoom=optics.large_zooms)

    with output.writing() if output else nullcontext() as folder:
        looking = Looking(model, photos, depths, inputs.unreadable, PhotoFolder(folder) if folder else None, min_score)
        seen = _write_particles(looking, prelabels, folder)
        read = photos.loc[list(seen.sizes)].assign(digest=pd.Series(seen.digests))
        read[["width", "height"]] = list(seen.sizes.values())
        table = count_table(seen.counts, model.classes)
        if model.detects:
            specimens = summarise_photos(table, read, field_number)
        else:
            specimens = summarise_crops(table, read["specimen"])
        cautions = model.cautions(read["pixel_size"])
        specimens = graded(specimens, model.validated(), scale, cautions)
        for_every_sheet = [*cautions, *(note for note in optics.notes if note.kind)]
        counted_twice = identical_photos(read[table.any(axis=1)]) if model.detects else {}
        if copies := [names for own in counted_twice.values() for names in own]:
            cautions.append(COPIES.format(some(copies)))
        about = about_specimens(read, model.trained_images, provenance, cautions)
        specimens = specimens.join(about, on="specimen")
        to_label = chooser.choose(read.assign(particles=table.sum(axis=1)), picture, choose) if chooser else None
        if choose and to_label is not None and len(to_label) < choose:
            cautions.append(
                f"--choose lists only {counted(len(to_label), 'photo')}, since no others are new to the model."
            )

        notes = [*inputs.notes, *optics.notes, *depths.notes(inputs.exposures), *(scale.notes if scale else [])]
        result = Prediction(
            specimens,
            photos=len(read),
            particles=int(table.sum(axis=None)),
            flagged=seen.flagged,
            unreadable=inputs.unreadable,
            cautions=[*cautions, *(note for note in notes if note.kind)],
            inputs=[note for note in notes if not note.kind],
            rows=pd.concat(seen.rows, ignore_index=True) if seen.rows else None,
            to_label=to_label,
        )
        if folder:
            write_csv(specimens, folder / "specimens.csv")
            dark = {name for note in notes if note.kind == "depth" for name in note.images}
            own = own_cautions(specimens, photos["specimen"], inputs.unreadable, counted_twice, dark)
            page = prediction_page(result, model, provenance, seen.for_the_page, for_every_sheet, own)
            write_text(folder / "report.html", page)
            provenance.write(folder / PROVENANCE_FILE)
            prelabels.write(folder)
            if to_label is not None:
                write_csv(to_label, folder / "to_label.csv")
    return result


def _chooser(model: Model, count: int) -> Any:
    if not model.detects:
        raise UserError("--choose picks whole photos to label, and so needs a detector.")
    if count < 1:
        raise UserError("--choose takes the number of photos to list, such as 20.")
    from urine_lab.inference.choosing import Chooser  # with PyTorch, which an exported model does without

    return Chooser(model)


def _write_particles(looking: Looking, prelabels: PreLabels, folder: Path | None) -> _Tally:
    tally, photos = _Tally(), looking.photos
    with (folder / "particles.csv").open("w", encoding="utf-8") if folder else nullcontext() as file:
        for part in _in_parts(iter(looking)):
            for seen in part:
                name = seen.name
                tally.sizes[name], tally.digests[name] = seen.size, seen.digest
                tally.counts[name] = Counter(seen.particles["label"])
                prelabels.add(name, photos["path"][name], seen.size, seen.prelabels)
                if folder:
                    entry = photo_entry(name, seen.address, seen.size, seen.particles, looking.model.classes)
                    tally.for_the_page.setdefault(photos["specimen"][name], []).append(entry)
            rows = particle_rows({seen.name: seen.particles for seen in part}, photos["specimen"])
            if file:
                file.write(particles_csv(rows, header=not file.tell()))
            else:
                tally.rows.append(rows)
            tally.flagged += int((rows["flag"] != "").sum())
    if not tally.sizes:
        raise UserError(f"Cannot read {some(f'{name} ({why})' for name, why in looking.unreadable.items())}.")
    return tally


def particle_rows(particles: Mapping[str, pd.DataFrame], specimens: pd.Series) -> pd.DataFrame:
    """Those of `particles.csv`, from each photo's own."""
    rows = pd.concat(particles, names=["image"]).reset_index("image")
    rows.insert(1, "specimen", specimens[rows["image"]].array)
    return rows


def particles_csv(rows: pd.DataFrame, *, header: bool = True) -> str:
    return as_csv(rows.round(dict.fromkeys(CORNERS, 2)), header=header)


def _in_parts(photos: Iterator[Seen]) -> Iterator[list[Seen]]:
    while part := list(islice(photos, PART)):
        yield part


def _check(
    model: Model, photos: pd.DataFrame, field_number: float | None, grades: Grades | None, prelabels: PreLabels
) -> None:
    if not model.detects and (field_number or grades or prelabels.formats):
        raise UserError("--field-number, --grades and pre-labels need a detector: a classifier sees crops, not fields.")
    check_units(photos, field_number, grades)
