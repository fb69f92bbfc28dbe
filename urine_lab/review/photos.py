"""The photos of a review: those that were given, and the copies that it keeps."""

import filecmp
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
from PIL import ExifTags, Image

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import named_as_flags
from urine_lab.core.storage import atomic
from urine_lab.data.images import UNREADABLE, as_picture, decode, is_image, load, pixel_digest, why_unreadable
from urine_lab.data.listing import list_folder
from urine_lab.data.notes import Note
from urine_lab.data.readers.review_format import COPY_FOLDER, PhotoRecord
from urine_lab.data.source import Source
from urine_lab.inference.inputs import Inputs, gather
from urine_lab.reports.overlays import LINKED, as_jpeg
from urine_lab.review.options import Options
from urine_lab.review.store import Store

LONGEST_SHOWN = 2 * LINKED


@named_as_flags()
def read_given(options: Options) -> Inputs:
    """As `predict` reads them, except that the folder may be empty."""
    if not any(map(is_image, (listing := list_folder(options.photos)).files)):
        return Inputs(unreadable=listing.unreadable, notes=listing.notes())
    columns = Source.custom(columns=options.columns).columns
    inputs = gather([options.photos], options.metadata, options.group_pattern, columns, options.pixel_size)
    if options.independent:
        inputs.photos["specimen"] = [record.file for record in records_of(inputs.photos)]
        inputs.notes[0] = Note(f"{counted(len(inputs.photos), 'photo')}, each its own specimen.")
    return inputs


def records_of(photos: pd.DataFrame) -> Iterator[PhotoRecord]:
    """`photos` is that of `Inputs`."""
    for name, row in zip(photos.index, photos.to_dict("records"), strict=True):
        known = {key: row[key] for key in ("page", "specimen", "patient", "pixel_size", "width", "height")}
        status = row["path"].stat()
        stamp = f"{status.st_size} {status.st_mtime_ns}"
        yield PhotoRecord(image=name, stamp=stamp, **{key: own for key, own in known.items() if not pd.isna(own)})


def table_of(records: Iterable[PhotoRecord]) -> pd.DataFrame:
    """As the functions of `predict` take photos."""
    columns = ["specimen", "patient", "pixel_size", "width", "height", "digest", "zoom", "large_zoom"]
    rows = {record.image: [getattr(record, column) for column in columns] for record in records}
    return pd.DataFrame(list(rows.values()), list(rows), columns).astype({"pixel_size": float})


class Photos:
    def __init__(self, store: Store, inputs: Inputs, bit_depth: int | None) -> None:
        self._store, self.depths, self.unreadable = store, inputs.depths(bit_depth), inputs.unreadable
        self._given: dict[str, Path] = dict(inputs.photos.get("path", {}))
        self.notes = [*inputs.notes, *self.depths.notes(inputs.exposures)]
        self.cautions = [str(note) for note in self.notes if note.kind]

        stored, replaced = store.stored(), list[str]()
        # What nobody has touched lasts only as long as its file.
        records = {name: own for name, own in stored.items() if own.touched or not own.stamp}
        gone = {(own.stamp, own.page): own for own in records.values() if own.stamp and own.image not in self._given}
        for new in records_of(inputs.photos):
            old = stored.get(new.image)
            if not old and (before := gone.get((new.stamp, new.page))) and self._is_copied(before, new.image):
                del gone[new.stamp, new.page], records[before.image]
                records[new.image] = old = self._renamed(before, new.image)
            if old and old.image in records and old.stamp != new.stamp and not self._is_copied(old, new.image):
                replaced.append(new.image)
            elif old and (old.image in records or old.stamp == new.stamp):
                records[new.image] = self._with_facts_of(new, old)
            else:
                records[new.image] = new
        store.include(records.values())
        self._reopen_changed(stored.values())
        if replaced:
            self.cautions.append(
                f"Left out {some(replaced)}: this review holds your work on other photos of the same names. Rename the "
                "new ones to add them."
            )

    def _renamed(self, record: PhotoRecord, image: str) -> PhotoRecord:
        """A person's work follows its photo."""
        moved, folder = record.model_copy(update={"image": image}), self._store.folder
        with atomic(folder / moved.copy_name) as scratch:
            shutil.copyfile(folder / record.copy_name, scratch)
        self._store.save(moved)
        self._store.remove(record)
        return moved

    def _reopen_changed(self, stored: Iterable[PhotoRecord]) -> None:
        """A specimen was reviewed with the photos and pixel sizes that it had then."""

        def fields(records: Iterable[PhotoRecord]) -> set[tuple[object, ...]]:
            return {(own.specimen, own.digest, own.pixel_size) for own in records}

        changed = {specimen for specimen, *_ in fields(stored) ^ fields(self._store.records())}
        if reopened := self._store.reopen(changed):
            self.cautions.append(f"Review {some(reopened)} again: the photos or their pixel sizes have changed.")

    def remove(self, image: str) -> None:
        """One that was dropped on the page."""
        with self._store.lock:
            if (record := self._store[image]).stamp:
                raise UserError(
                    f"{image} is in the folder of photos that `urine-lab review` was started with, so it cannot be "
                    "removed here."
                )
            self._store.reopen({record.specimen})
            self._store.remove(record)
            if not any(own.file == record.file for own in self._store.records()):  # the last page of a TIFF file
                (self._store.folder / COPY_FOLDER / record.file).unlink(missing_ok=True)

    def _is_copied(self, record: PhotoRecord, given: str) -> bool:
        """Whether the given file is the one that the record is about."""
        with suppress(*UNREADABLE):
            if record.page is not None:
                return pixel_digest(load(self._given[given], record.page)) == record.digest
            return filecmp.cmp(self._given[given], self._store.folder / record.copy_name, shallow=False)
        return False

    def _with_facts_of(self, new: PhotoRecord, old: PhotoRecord) -> PhotoRecord:
        """A corrected sheet takes effect."""
        facts: dict[str, object] = {"specimen": new.specimen, "patient": new.patient, "stamp": new.stamp}
        if new.pixel_size and new.pixel_size != old.pixel_size:
            facts |= {"pixel_size": new.pixel_size} | ({} if old.touched else {"model": ""})
        if (record := old.model_copy(update=facts)) != old:
            self._store.save(record)
        return record

    def source(self, record: PhotoRecord) -> tuple[Path, int | None]:
        """Its file, and its page in that."""
        if record.touched:
            return self._store.folder / record.copy_name, None
        uploaded = self._store.folder / COPY_FOLDER / record.file
        return self._given[record.image] if record.stamp else uploaded, record.page

    def table(self, records: list[PhotoRecord]) -> pd.DataFrame:
        paths, pages = zip(*map(self.source, records), strict=True)
        table = table_of(records)
        return table.assign(path=paths, page=pd.Series(pages, table.index, object))

    @contextmanager
    def _reading(self, record: PhotoRecord) -> Iterator[tuple[Path, int | None]]:
        try:
            yield self.source(record)
        except UNREADABLE as error:
            self.unreadable[record.image] = cause = why_unreadable(error)
            raise UserError(f"Cannot read {record.image} ({cause}). Replace the file, and start again.") from error

    def measured(self, record: PhotoRecord) -> PhotoRecord:
        """With its upright size and its digest, which only decoding tells."""
        if record.digest:
            return record
        with self._reading(record) as source:
            width, height = as_picture(loaded := load(*source), self.depths).size
            return record.model_copy(update={"width": width, "height": height, "digest": pixel_digest(loaded)})

    def jpeg(self, record: PhotoRecord) -> bytes:
        with self._reading(record) as (path, page):
            with suppress(*UNREADABLE), Image.open(path) as file:
                plain = file.format == "JPEG" and file.mode == "RGB" and ExifTags.Base.Orientation not in file.getexif()
                if plain and max(file.size) <= LONGEST_SHOWN:
                    return path.read_bytes()
            return as_jpeg(decode(path, self.depths, page), LONGEST_SHOWN)

    def keep_copy(self, record: PhotoRecord) -> None:
        """So that a person's work never depends on the given folder."""
        (path, page), target = self.source(record), self._store.folder / record.copy_name
        if path != target:
            with atomic(target) as scratch:
                if page is None:
                    shutil.copyfile(path, scratch)
                else:
                    decode(path, self.depths, page).save(scratch, compress_level=1)
