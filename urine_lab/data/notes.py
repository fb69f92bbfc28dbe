"""What reading a data set has left out, merged or doubted."""

from collections.abc import Iterable
from typing import Self


class Note(str):
    """A sentence for the plan, which an audit can also sort by its kind and illustrate."""

    kind: str
    images: tuple[str, ...]

    def __new__(cls, text: str, kind: str = "", images: Iterable[str] = ()) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.images = kind, tuple(images)
        return note
