"""What reading a data set has used, left out, merged or doubted."""

from collections.abc import Iterable, Sequence
from typing import Self

from urine_lab.core.errors import UserError, counted

SHOWN_FAULTS = 5


class Note(str):
    """A sentence for the plan, which an audit can also sort by its kind and illustrate.

    One without a kind is no problem: it only says what was read.
    """

    kind: str
    images: tuple[str, ...]

    def __new__(cls, text: str, kind: str = "", images: Iterable[str] = ()) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.images = kind, tuple(images)
        return note


def refuse(faults: Sequence[Note]) -> None:
    if distinct := list(dict.fromkeys(faults)):
        rest = len(distinct[SHOWN_FAULTS:])
        more = [f"There are {counted(rest, 'more fault')}. `urine-lab audit` lists them all."] if rest else []
        raise UserError("\n".join([*distinct[:SHOWN_FAULTS], *more]))
