"""The counts of specimens as they have been corrected, by the functions of `predict`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.tables import as_csv
from urine_lab.core.version import __version__
from urine_lab.data.readers.review_format import Box, PhotoRecord
from urine_lab.data.table import CORNERS
from urine_lab.inference.grades import Grades, graded
from urine_lab.inference.predict import particle_rows, particles_csv
from urine_lab.inference.prediction_page import own_cautions
from urine_lab.inference.provenance import Provenance
from urine_lab.inference.specimens import (
    about_specimens,
    count_table,
    identical_photos,
    in_natural_order,
    summarise_photos,
)
from urine_lab.reports.html import readable
from urine_lab.review.options import Options
from urine_lab.review.photos import Photos, table_of
from urine_lab.review.state import KnownModel
from urine_lab.review.store import Store


def is_counted(record: PhotoRecord) -> bool:
    """A photo that nobody has looked through is not an empty field."""
    return bool(record.model) or record.done


def by_specimen(records: Iterable[PhotoRecord]) -> dict[str, list[PhotoRecord]]:
    specimens = defaultdict(list)
    for record in records:
        specimens[record.specimen].append(record)
    return specimens


def _labels(record: PhotoRecord) -> Counter[str]:
    return Counter(box.label for box in record.particles)


def _flag(record: PhotoRecord, box: Box) -> str:
    """Only of a box that is still the model's."""
    return "" if box.suggestion is None or box.corrected else record.suggestions[box.suggestion].flag


class Counts:
    def __init__(self, store: Store, photos: Photos, options: Options) -> None:
        self._store, self._photos, self._options = store, photos, options
        self._grades: tuple[list[str], Grades | None] = [], None

    @property
    def grades(self) -> Grades | None:
        """The sheet may name classes that a person has yet to add."""
        classes = self._store.state.classes
        if self._options.grades and (classes != self._grades[0] or not self._grades[1]):
            self._grades = classes, Grades(self._options.grades, classes, other_classes=True)
        return self._grades[1]

    def grade_cautions(self) -> list[str]:
        grades, classes = self.grades, self._store.state.classes
        unknown = [name for name in grades.classes if name not in classes] if grades else []
        return (
            [f"{self._options.grades} has grades for {some(unknown)}, but this review has no such class yet."]
            if unknown
            else []
        )

    def readable(self, records: Iterable[PhotoRecord]) -> list[PhotoRecord]:
        return [own for own in records if own.touched or own.image not in self._photos.unreadable]

    def state_of(self, records: list[PhotoRecord]) -> str:
        if not records:
            return "unreadable"
        if all(own.reviewed for own in records):
            return "reviewed"
        if (in_use := self._store.state.in_use) and not all(own.model == in_use or own.touched for own in records):
            return "counting"
        return "in progress" if any(own.touched for own in records) else "new"

    def overview(self) -> list[dict[str, Any]]:
        rows = []
        for name, every in by_specimen(self._store.records()).items():
            records = self.readable(every)
            fields = list(filter(is_counted, records))
            rows.append(
                {
                    "name": name,
                    "patient": every[0].patient,
                    "photos": len(records),
                    "fields": len(fields),
                    "done": sum(own.done for own in records),
                    "totals": Counter(box.label for own in fields for box in own.particles),
                    "flagged": sum(bool(_flag(own, box)) for own in fields for box in own.particles),
                    "state": self.state_of(records),
                }
            )
        return rows

    def _models(self, records: list[PhotoRecord]) -> list[KnownModel]:
        return [self._store.state.models[key] for key in sorted({own.model for own in records} - {""})]

    def _summary(self, records: list[PhotoRecord], cautions: list[str], *, suggested: bool = False) -> pd.DataFrame:
        """The rows of `specimens.csv`, for photos of the same models."""
        classes = self._store.state.classes
        counts = {
            own.image: Counter(box.label for box in own.suggestions) if suggested else _labels(own) for own in records
        }
        table = summarise_photos(count_table(counts, classes), table_of(records), self._options.field_number)
        # Of several models, the weakest counts.
        each = [model.validated_table(classes) for model in self._models(records)]
        known = [own for own in each if own is not None]
        validated = None
        if known and len(known) == len(each):
            validated = pd.DataFrame(np.min(known, axis=0), classes, known[0].columns)
        # A gallery cannot show what the model has missed, so only whole photos that are done make up for a weak one.
        by_a_person = not suggested and all(own.done for own in records)
        return graded(table, validated, self.grades, cautions, by_a_person=by_a_person)

    def _about(self, records: list[PhotoRecord]) -> tuple[pd.DataFrame, list[Provenance]]:
        models = self._models(records)
        used = [own for model in models for own in model.provenance.predicted_by]
        together = Provenance(predicted_by=used, predicted_on=date.today(), version=__version__)
        trained = {
            image for model in models or filter(None, [self._store.state.model]) for image in model.trained_images
        }
        return about_specimens(table_of(records), trained, together, []), [model.provenance for model in models]

    def of_specimen(self, name: str) -> dict[str, Any]:
        """What an edit can change."""
        records = self.readable(self._store.of_specimen(name))
        fields, cautions = list(filter(is_counted, records)), list[str]()
        shown: dict[str, Any] = {"state": self.state_of(records), "counts": [], "model_counts": []}
        if fields and self._store.state.classes:
            shown["counts"] = readable(self._summary(fields, cautions), 2).to_dict("records")
            if all(own.model for own in fields):  # or the two would be of different photos
                shown["model_counts"] = readable(self._summary(fields, [], suggested=True), 2).to_dict("records")
        if any(row.get("grade") == "withheld" for row in shown["counts"]):
            cautions.append("To get those grades, check each of the specimen's photos and mark it done.")
        if fields and (left := [own.image for own in records if not is_counted(own)]) and shown["state"] != "counting":
            cautions.append(f"The counts leave out {counted(len(left), 'photo')} until marked done: {some(left, 3)}.")
        return shown | {"cautions": cautions}

    def sheet_of(self, name: str) -> dict[str, Any]:
        """What else its printed sheet says."""
        every = self._store.of_specimen(name)
        cautions, provenances = list[str](), list[Provenance]()
        if fields := list(filter(is_counted, self.readable(every))):
            about, provenances = self._about(fields)
            copies = identical_photos(table_of(own for own in fields if own.particles))
            dark = {image for note in self._photos.notes if note.kind == "depth" for image in note.images}
            unreadable, specimens = dict(self._photos.unreadable), table_of(every)["specimen"]
            cautions = own_cautions(about.reset_index(), specimens, unreadable, copies, dark).get(name, [])
        of_models = dict.fromkeys(text for model in self._models(fields) for text in model.cautions)
        return {"patient": every[0].patient, "models": list(map(str, provenances)), "notes": [*of_models, *cautions]}

    def _wanted(self, specimen: str | None, reviewed_only: bool) -> list[PhotoRecord]:
        records = self.readable(self._store.records() if specimen is None else self._store.of_specimen(specimen))
        states = {name: self.state_of(own) for name, own in by_specimen(records).items()}
        if reviewed_only:
            records = [own for own in records if states[own.specimen] == "reviewed"]
        elif "counting" in states.values():
            raise UserError("The model is still counting. Download the files once it has finished.")
        if not (records := list(filter(is_counted, records))) or not self._store.state.classes:
            raise UserError(f"No specimen has been {'reviewed' if reviewed_only else 'counted'} yet.")
        return records

    def specimens_csv(self, specimen: str | None, reviewed_only: bool) -> str:
        alike: dict[object, list[PhotoRecord]] = defaultdict(list)
        for own in by_specimen(self._wanted(specimen, reviewed_only)).values():
            alike[frozenset(record.model for record in own), all(record.done for record in own)] += own
        parts = [self._summary(own, []).join(self._about(own)[0], on="specimen") for own in alike.values()]
        table = pd.concat(parts)
        return as_csv(in_natural_order(table.assign(in_training=table.pop("in_training"))))

    def particles_csv(self, specimen: str | None, reviewed_only: bool) -> str:
        def row(record: PhotoRecord, box: Box) -> tuple[Any, ...]:
            own = box.suggestion is not None and not box.corrected
            score = record.suggestions[box.suggestion or 0].score if own else np.nan
            return box.label, score, *box.corners, _flag(record, box)

        records, columns = self._wanted(specimen, reviewed_only), ["label", "score", *CORNERS, "flag"]
        types = dict.fromkeys(["score", *CORNERS], float)
        tables = {
            own.image: pd.DataFrame([row(own, box) for box in own.particles], columns=columns).astype(types)
            for own in records
        }
        return particles_csv(particle_rows(tables, table_of(records)["specimen"]))
