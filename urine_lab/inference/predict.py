"""From new photos to their particles, and each specimen's counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from urine_lab.data.images import UNREADABLE, decode, why_unreadable
from urine_lab.data.table import CORNERS
from urine_lab.errors import UserError, counted, some
from urine_lab.inference.inputs import describe_photos, list_photos
from urine_lab.inference.model import Model, WholeFieldError
from urine_lab.inference.pages import cautions_of, prediction_page
from urine_lab.inference.specimens import Grades, fields_in, summarise_crops, summarise_fields
from urine_lab.inference.voc_files import write_voc
from urine_lab.storage import atomic, claim_output, write_text
from urine_lab.tables import as_csv, write_csv
from urine_lab.threads import on_all_cores

# Particles are written in parts of this many photos, and only a few of each class are kept for the page.
PART, GALLERY = 200, 16
OVERLAYS = 12
FIRST = 5
_WHOLE_FIELD = "a whole field, not a crop"


@dataclass(frozen=True)
class Prediction:
    specimens: pd.DataFrame
    photos: int
    particles: int
    flagged: int
    unreadable: dict[str, str]  # with the cause
    cautions: list[str]


class _Seen(NamedTuple):
    name: str
    size: tuple[int, int]
    particles: pd.DataFrame


def predict(
    model: Model | str | Path,
    images: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    metadata: str | Path | None = None,
    group_pattern: str | None = None,
    pixel_size: float | None = None,
    field_number: float | None = None,
    grades: str | Path | None = None,
    voc: bool = False,
) -> Prediction:
    """Write `particles.csv`, `specimens.csv` and `report.html` into `out`. docs/prediction.md has the options."""
    out, given = Path(out), [Path(images)] if isinstance(images, str | Path) else list(map(Path, images))
    paths, passed_over = list_photos(given)
    photos = describe_photos(paths, Path(metadata) if metadata else None, group_pattern, pixel_size)
    model = model if isinstance(model, Model) else Model(model)
    scale = Grades(Path(grades), model.classes) if grades else None
    _check(model, photos, out, field_number, scale, voc)
    claim_output(out, "particles.csv")

    unreadable: dict[str, str] = {}
    overlays: dict[str, pd.DataFrame] = {}
    sizes, counts, gallery, flagged = {}, {}, [], 0
    with atomic(out / "particles.csv") as scratch, scratch.open("w", encoding="utf-8") as file:
        for part in _in_parts(model, photos, unreadable):
            for name, size, particles in part:
                sizes[name], counts[name] = size, Counter(particles["label"])
                if voc:
                    write_voc((out / "voc" / name).with_suffix(".xml"), photos["path"][name], size, particles)
                if model.detects and len(particles) and len(overlays) < OVERLAYS:
                    overlays[name] = particles
            rows = pd.concat({name: particles for name, _, particles in part}, names=["image"]).reset_index("image")
            rows.insert(1, "specimen", photos["specimen"][rows["image"]].array)
            file.write(as_csv(rows.round(dict.fromkeys(CORNERS, 2)), header=not file.tell()))
            flagged += (rows["flag"] != "").sum()
            # A fair sample, however many photos there are: those with the lowest hashes.
            gallery.append(rows.assign(lot=pd.util.hash_pandas_object(rows, index=False).array))
            drawn = pd.concat(gallery, ignore_index=True).sort_values("lot")
            gallery = [drawn.groupby([drawn["label"], drawn["flag"] != ""]).head(GALLERY)]
        if not sizes:
            raise UserError(f"Cannot read {some(f'{name} ({why})' for name, why in unreadable.items())}.")

    read = photos.loc[list(sizes)]
    table = pd.DataFrame(list(counts.values()), read.index, model.classes).fillna(0).astype(int)
    if model.detects:
        areas = read["pixel_size"] ** 2 * [width * height for width, height in sizes.values()]
        specimens = summarise_fields(table, read["specimen"], fields_in(areas, field_number) if field_number else None)
    else:
        specimens = summarise_crops(table, read["specimen"])
    if scale:
        specimens["grade"] = scale.of(specimens)
    write_csv(specimens, out / "specimens.csv")

    cautions = [*cautions_of(model, read["pixel_size"]), *passed_over]
    result = Prediction(specimens, len(read), int(table.sum(axis=None)), int(flagged), unreadable, cautions)
    write_text(out / "report.html", prediction_page(result, photos["path"], overlays, gallery[0], model.classes))
    return result


def _check(
    model: Model, photos: pd.DataFrame, out: Path, field_number: float | None, grades: Grades | None, voc: bool
) -> None:
    if not model.detects and (field_number or grades or voc):
        raise UserError("--field-number, --grades and --voc need a detector: a classifier sees crops, not fields.")
    if field_number and len(lacking := photos.index[photos["pixel_size"].isna()]):
        raise UserError(f"--field-number needs the pixel size of {some(lacking)}. Give --pixel-size or --metadata.")
    if grades and grades.by == "per_hpf" and not field_number:
        raise UserError("These grades are per high-power field, which needs --field-number and the pixel size.")
    if voc and (out / "voc").exists():
        raise UserError(f"{out / 'voc'} exists, and may hold your corrections. Move it, or give another --out.")
    if voc and len(alike := photos.index[photos.index.str.replace(r"\.\w+$", "", regex=True).duplicated(keep=False)]):
        raise UserError(f"--voc would give {some(alike)} the same file. Rename one.")


def _in_parts(model: Model, photos: pd.DataFrame, unreadable: dict[str, str]) -> Iterator[list[_Seen]]:
    def look(row: tuple[str, Path, float]) -> _Seen | None:
        name, path, pixel_size = row
        try:
            photo = decode(path)
        except UNREADABLE as error:
            unreadable[name] = why_unreadable(error)
            return None
        try:
            return _Seen(name, photo.size, model.look_at(photo, None if pd.isna(pixel_size) else pixel_size, str(path)))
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
