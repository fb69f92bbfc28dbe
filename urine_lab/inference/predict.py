"""From new photos to their particles, and each specimen's counts."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import Image

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import named_as_flags
from urine_lab.core.outputs import Output
from urine_lab.core.storage import write_text
from urine_lab.core.tables import as_csv, write_csv
from urine_lab.core.threads import on_all_cores
from urine_lab.data.images import UNREADABLE, decode, why_unreadable
from urine_lab.data.readers.prelabels import write_prelabels
from urine_lab.data.source import Source
from urine_lab.data.table import CORNERS
from urine_lab.inference.grades import WITHHELD, Grades
from urine_lab.inference.inputs import gather
from urine_lab.inference.model import Model, WholeFieldError
from urine_lab.inference.pages import cautions_of, prediction_page
from urine_lab.inference.specimens import fields_in, summarise_crops, summarise_fields

# Particles are written in parts of this many photos, and only a few of each class are kept for the page.
PART, GALLERY = 200, 16
OVERLAYS = 12
FIRST = 5
_WHOLE_FIELD = "a whole field, not a crop"

Picture = Callable[[str], Image.Image]  # from a photo's name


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


@dataclass
class _Tally:
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    copies: dict[tuple[str, int], list[str]] = field(default_factory=dict)  # by specimen and checksum
    rows: list[pd.DataFrame] = field(default_factory=list)
    flagged: int = 0
    overlays: dict[str, pd.DataFrame] = field(default_factory=dict)
    gallery: pd.DataFrame = field(default_factory=pd.DataFrame)


class _Seen(NamedTuple):
    name: str
    size: tuple[int, int]
    particles: pd.DataFrame
    checksum: int  # of every few pixels, which tells copies of a field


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
    bit_depth: int | None = None,
    field_number: float | None = None,
    grades: str | Path | None = None,
    voc: bool = False,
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
    _check(model, photos, output.folder if output else None, field_number, scale, voc)
    depths = model.bundle.depths(inputs.depths(bit_depth))

    def picture(name: str) -> Image.Image:
        return decode(photos["path"][name], depths, photos["page"][name])

    with output.writing() if output else nullcontext() as folder:
        seen = _write_particles(model, photos, picture, inputs.unreadable, folder, voc)
        read = photos.loc[list(seen.sizes)]
        table = pd.DataFrame(list(seen.counts.values()), read.index, model.classes).fillna(0).astype(int)
        if model.detects:
            areas = read["pixel_size"] ** 2 * [width * height for width, height in seen.sizes.values()]
            fields = fields_in(areas, field_number) if field_number else None
            specimens = summarise_fields(table, read["specimen"], fields)
        else:
            specimens = summarise_crops(table, read["specimen"])
        cautions = cautions_of(model, read["pixel_size"])
        if copies := [" = ".join(names) for names in seen.copies.values() if len(names) > 1]:
            cautions.append(
                f"These photos are identical, and each is counted as a field: {some(copies)}. Remove copies."
            )
        specimens = _graded(specimens, model.validated(), scale, cautions)

        notes = [*inputs.notes, *depths.notes(inputs.exposures), *(scale.notes if scale else [])]
        result = Prediction(
            specimens,
            photos=len(read),
            particles=int(table.sum(axis=None)),
            flagged=seen.flagged,
            unreadable=inputs.unreadable,
            cautions=[*cautions, *(note for note in notes if note.kind)],
            inputs=[note for note in notes if not note.kind],
            rows=pd.concat(seen.rows, ignore_index=True) if seen.rows else None,
        )
        if folder:
            write_csv(specimens, folder / "specimens.csv")
            write_text(
                folder / "report.html", prediction_page(result, picture, seen.overlays, seen.gallery, model.classes)
            )
    return result


def _write_particles(
    model: Model, photos: pd.DataFrame, picture: Picture, unreadable: dict[str, str], folder: Path | None, voc: bool
) -> _Tally:
    seen = _Tally()
    with (folder / "particles.csv").open("w", encoding="utf-8") if folder else nullcontext() as file:
        for part in _in_parts(model, photos, picture, unreadable):
            for name, size, particles, checksum in part:
                if model.detects and len(particles):
                    seen.copies.setdefault((photos["specimen"][name], checksum), []).append(name)
                seen.sizes[name], seen.counts[name] = size, Counter(particles["label"])
                if voc and folder:
                    write_prelabels((folder / "voc" / name).with_suffix(".xml"), photos["path"][name], size, particles)
                if model.detects and len(particles) and len(seen.overlays) < OVERLAYS:
                    seen.overlays[name] = particles
            rows = pd.concat({name: particles for name, _, particles, _ in part}, names=["image"]).reset_index("image")
            rows.insert(1, "specimen", photos["specimen"][rows["image"]].array)
            if file:
                file.write(as_csv(rows.round(dict.fromkeys(CORNERS, 2)), header=not file.tell()))
            else:
                seen.rows.append(rows)
            seen.flagged += int((rows["flag"] != "").sum())
            # A fair sample, however many photos there are: those with the lowest hashes.
            rows = rows.assign(lot=pd.util.hash_pandas_object(rows, index=False).array)
            drawn = pd.concat([seen.gallery, rows] if len(seen.gallery) else [rows], ignore_index=True).sort_values(
                "lot"
            )
            seen.gallery = drawn.groupby([drawn["label"], drawn["flag"] != ""]).head(GALLERY)
    if not seen.sizes:
        raise UserError(f"Cannot read {some(f'{name} ({why})' for name, why in unreadable.items())}.")
    return seen


def _graded(
    specimens: pd.DataFrame, validated: pd.DataFrame | None, scale: Grades | None, cautions: list[str]
) -> pd.DataFrame:
    """With the grades, and with how far the model can be trusted on each class."""
    if scale:
        specimens["grade"] = scale.of(specimens)
        if validated is None:
            cautions.append(
                "This bundle does not say how well it finds each class, so no grade could be checked against that. "
                "Give its study's folder, or export it again."
            )
        for label, reason in ({} if validated is None else scale.unsupported(validated)).items():
            specimens.loc[specimens["label"] == label, "grade"] = WITHHELD
            cautions.append(f"The grades of {label} are withheld: {reason}.")
    for figure in ("recall", "precision"):
        specimens[f"val_{figure}"] = float("nan") if validated is None else specimens["label"].map(validated[figure])
    return specimens


def _check(
    model: Model, photos: pd.DataFrame, out: Path | None, field_number: float | None, grades: Grades | None, voc: bool
) -> None:
    if not model.detects and (field_number or grades or voc):
        raise UserError("--field-number, --grades and --voc need a detector: a classifier sees crops, not fields.")
    if field_number and len(lacking := photos.index[photos["pixel_size"].isna()]):
        raise UserError(f"--field-number needs the pixel size of {some(lacking)}. Give --pixel-size or --metadata.")
    if grades and grades.by == "per_hpf" and not field_number:
        raise UserError("These grades are per high-power field, which needs --field-number and the pixel size.")
    if voc and len(stacks := photos["path"][photos["page"].notna()].unique()):
        raise UserError(
            f"--voc writes a file for each photo, and {some(stacks)} has several pages. Save each by itself."
        )
    if voc and not out:
        raise UserError("--voc writes files. Give a folder for them with --out.")
    if voc and out and os.path.lexists(out / "voc"):
        raise UserError(f"{out / 'voc'} exists, and may hold your corrections. Move it, or give another --out.")
    if voc and len(alike := photos.index[photos.index.str.replace(r"\.\w+$", "", regex=True).duplicated(keep=False)]):
        raise UserError(f"--voc would give {some(alike)} the same file. Rename one.")


def _in_parts(
    model: Model, photos: pd.DataFrame, picture: Picture, unreadable: dict[str, str]
) -> Iterator[list[_Seen]]:
    def look(row: tuple[str, Path, float]) -> _Seen | None:
        name, path, pixel_size = row
        try:
            photo = picture(name)
        except UNREADABLE as error:
            unreadable[name] = why_unreadable(error)
            return None
        try:
            particles = model.look_at(photo, None if pd.isna(pixel_size) else pixel_size, str(path))
            return _Seen(
                name, photo.size, particles, hash(photo.resize((128, 128), Image.Resampling.NEAREST).tobytes())
            )
        except WholeFieldError:
            # Among crops it is a stray photo. Where the first images are all fields, it is the wrong model.
            unreadable[name] = _WHOLE_FIELD
            if all(unreadable.get(first) == _WHOLE_FIELD for first in photos.index[:FIRST]):
                raise
            return None

    part: list[_Seen] = []
    rows = list(photos[["path", "pixel_size"]].itertuples(name=None))
    for seen in filter(None, on_all_cores(look, rows, counted(len(rows), "image"))):
        part.append(seen)
        if len(part) == PART:
            yield part
            part = []
    if part:
        yield part
