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
    cases: tuple[tuple[str, ...], ...]  # where its images belong together, as copies do: each such set

    def __new__(
        cls, text: str, kind: str = "", images: Iterable[str] = (), cases: Iterable[Iterable[str]] = ()
    ) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.cases = kind, tuple(map(tuple, cases))
        note.images = (*images, *(name for case in note.cases for name in case))
        return note

    @property
    def after_its_kind(self) -> str:
        """For a list that names each note's kind first."""
        return self.removeprefix(f"{self.kind.capitalize()}: ")


def refuse(faults: Sequence[Note], *, audited: bool = True) -> None:
    """`audited`: whether they are faults of a data set, which an audit lists."""
    if distinct := list(dict.fromkeys(faults)):
        rest = len(distinct[SHOWN_FAULTS:])
        where = " `urine-lab audit` lists them all." if audited else ""
        more = [f"And {counted(rest, 'more fault')}.{where}"] if rest else []
        raise UserError("\n".join([*distinct[:SHOWN_FAULTS], *more]))
