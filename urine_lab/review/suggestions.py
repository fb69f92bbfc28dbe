"""Keeping the model's suggestions, and the order in which to label, up to date in the background."""

import threading
import time
from collections import Counter
from concurrent.futures import BrokenExecutor, CancelledError
from typing import Any

import pandas as pd

from urine_lab.core.errors import UserError
from urine_lab.core.storage import digest
from urine_lab.data.readers.review_format import Box, PhotoRecord, Suggestion
from urine_lab.data.table import CORNERS
from urine_lab.inference.looking import Seen
from urine_lab.review import model_calls
from urine_lab.review.background import Background
from urine_lab.review.options import ModelSpec, Options
from urine_lab.review.photos import Photos
from urine_lab.review.state import KnownModel
from urine_lab.review.store import Store

AT_ONCE = 10  # photos, after which a specimen that someone has opened comes first
UPLOAD_PAUSE = 0.5  # seconds without a new photo, so that the scale is judged on all of a drop


def spec_of(model: KnownModel, options: Options) -> ModelSpec:
    return options.spec(options.out / model.folder, model.classifier, model.relabel)


def _zooms_of(record: PhotoRecord) -> dict[str, float]:
    return {"zoom": record.zoom, "large_zoom": record.large_zoom}


class Suggester:
    def __init__(self, store: Store, photos: Photos, options: Options, background: Background) -> None:
        self._store, self._photos, self._options, self._background = store, photos, options, background
        self._woken, self._not_before = threading.Event(), 0.0
        self._surveyed: tuple[str, int] = "", 0  # the model, and the number of photos
        self._zooms: dict[str, dict[str, float]] = {}  # each photo's `zoom` and `large_zoom`
        self._first, self._order_wanted = "", False
        self._scale_notes: list[str] = []
        self._failure = self._order_failure = ""
        threading.Thread(target=self._work, daemon=True).start()
        self.wake()

    def wake(self, *, after_upload: bool = False) -> None:
        self._not_before = time.monotonic() + UPLOAD_PAUSE if after_upload else 0
        self._woken.set()

    def put_first(self, specimen: str) -> None:
        self._first = specimen

    def want_order(self) -> None:
        """It can take a minute or two, in which nothing is counted. So it is made only for someone who labels."""
        if self._store.state.model and self._store.state.ordered_for != self._order_key():
            self._order_wanted = True
            self._woken.set()

    def status(self) -> dict[str, Any]:
        cautions = [*self._scale_notes, *filter(None, [self._failure, self._order_failure])]
        working = bool(self._store.state.model and not self._failure)
        waiting, ordering = len(self._stale()) if working else 0, working and self._order_is_due()
        return {"waiting": waiting, "ordering": ordering, "model_cautions": cautions}

    def next_photo(self, skipped: list[str]) -> str | None:
        """In the order of `--choose`. Until there is one, from the specimen with the fewest photos done."""
        self.want_order()
        records, passed = self._readable(), set(skipped)
        places = {image: place for place, image in enumerate(self._store.state.order)}
        done = Counter(own.specimen for own in records if own.done)
        left = (own for own in records if not own.done and own.image not in passed)
        best = min(
            left,
            key=lambda own: (places.get(own.image, len(places)), done[own.specimen], digest(own.image)),
            default=None,
        )
        return best.image if best else None

    def _readable(self) -> list[PhotoRecord]:
        return [own for own in self._store.records() if own.image not in self._photos.unreadable]

    def _stale(self) -> list[PhotoRecord]:
        key = self._store.state.in_use
        zooms = self._zooms if self._surveyed[0] == key else {}
        untouched = (own for own in self._readable() if not own.touched)
        return [own for own in untouched if own.model != key or _zooms_of(own) != zooms.get(own.image, _zooms_of(own))]

    def _order_key(self) -> str:
        return digest(self._store.state.in_use, len(self._store.records()))

    def _order_is_due(self) -> bool:
        return self._order_wanted and not self._order_failure

    def _work(self) -> None:
        while self._woken.wait():
            self._woken.clear()
            self._failure = ""
            try:
                while self._step():
                    pass
            except (BrokenExecutor, CancelledError):
                self._failure = "The model's process has ended, perhaps for lack of memory. Start the command again."
            except Exception as error:  # the page must say why nothing is counted, and editing goes on
                self._failure = f"The model makes no suggestions. {error}"

    def _step(self) -> bool:
        """Whether there may be more to do."""
        if not (model := self._store.state.model):
            return False
        while (pause := self._not_before - time.monotonic()) > 0:
            time.sleep(pause)
        spec, surveyed = spec_of(model, self._options), (model.key, len(self._store.records()))
        if not (records := self._readable()):
            return False
        if self._surveyed != surveyed:
            table = self._photos.table(records)
            optics = self._background.call(model_calls.survey_scale, spec, table, self._photos.depths, model.resize)
            self._zooms = {
                image: {"zoom": float(zoom), "large_zoom": float(large)}
                for image, zoom, large in zip(table.index, optics.zooms, optics.large_zooms, strict=True)
            }
            self._surveyed = surveyed
            self._scale_notes = [str(note) for note in optics.notes if note.kind]
        elif stale := [own for own in self._stale() if own.image in self._zooms]:
            self._suggest(model, spec, sorted(stale, key=lambda own: own.specimen != self._first)[:AT_ONCE])
        elif self._order_is_due():
            self._order(spec, records)
        else:
            return False
        return True

    def _with_zooms(self, records: list[PhotoRecord]) -> pd.DataFrame:
        return self._photos.table([own.model_copy(update=self._zooms.get(own.image)) for own in records])

    def _suggest(self, model: KnownModel, spec: ModelSpec, records: list[PhotoRecord]) -> None:
        table = self._with_zooms(records)
        seen, unreadable = self._background.call(model_calls.look, spec, table, self._photos.depths)
        self._photos.unreadable |= unreadable
        for own in seen:
            changes = self._as_changes(own) | {"model": model.key} | self._zooms[own.name]
            with self._store.lock:
                if not (record := self._store[own.name]).touched and self._store.state.in_use == model.key:
                    self._store.save(record.model_copy(update=changes | {"revision": record.revision + 1}))

    def _as_changes(self, seen: Seen) -> dict[str, Any]:
        rows = seen.particles[["label", "score", "flag", *CORNERS]].round(dict.fromkeys(CORNERS, 2))
        suggestions = [
            Suggestion(label=self._store.class_called(label) or label, score=score, flag=flag, corners=corners)
            for label, score, flag, *corners in rows.itertuples(index=False)
        ]
        boxes = [
            Box(label=own.label, corners=own.corners, suggestion=at, made_by="model")
            for at, own in enumerate(suggestions)
        ]
        width, height = seen.size
        return {"suggestions": suggestions, "boxes": boxes, "width": width, "height": height, "digest": seen.digest}

    def _order(self, spec: ModelSpec, records: list[PhotoRecord]) -> None:
        key = self._order_key()
        table = self._with_zooms(records).assign(
            particles=[len(own.particles) for own in records],
            labelled=[own.done for own in records],
        )
        try:
            order = self._background.call(model_calls.choose, spec, table, self._photos.depths)
        except UserError as error:
            self._order_failure = (
                "'Next photo' goes through the specimens in turn, instead of choosing the most useful photos, "
                f"because {error}"
            )
        else:
            self._store.change(order=order, ordered_for=key)
            self._order_wanted = False
