"""A paper as plain text, tables and figures, before it is written as Markdown, LaTeX or Word."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml

TEMPLATES = Path(__file__).with_name("templates")
NUMBER = re.compile(r"[-+<]?[\d,.]+( to [-+]?[\d,.]+)?")
# In characters of a table's small type
LINE, PADDING, NARROWEST_TEXT, LONGEST_WORD, USUAL_TEXT = 124, 2, 14, 20, 48
_MENTION = re.compile("\0([^\0]+)\0")


class Heading(NamedTuple):
    text: str
    level: int


class Bullets(NamedTuple):
    items: list[str]


Block = Heading | Bullets | str


class Column(NamedTuple):
    title: str
    cells: list[str]
    numeric: bool
    width: float  # in characters; longer text wraps


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    cells: pd.DataFrame

    @cached_property
    def columns(self) -> list[Column]:
        """At their narrowest."""
        columns = []
        for title, own in self.cells.items():
            cells = [" ".join(str(cell).split()) for cell in own]
            numeric = all(NUMBER.fullmatch(cell) or cell in ("", "n/a") for cell in cells)
            # Titles have capitals, and are bold in Word.
            words = [*(len(own) + 1 for own in str(title).split()), *map(len, " ".join(cells).split())]
            longest, word = max(map(len, cells)), max(words, default=0)
            width = max(5, min(word, LONGEST_WORD), longest if numeric else min(longest, NARROWEST_TEXT))
            columns.append(Column(str(title), cells, numeric, width))
        return columns

    def parts(self) -> Iterator[list[Column]]:
        """Columns that fit a line. A table that is too wide goes on below, with its first column again."""
        part = self.columns[:1]
        for column in self.columns[1:]:
            if _spare([*part, column]) < 0:
                yield _widened(part)
                part = self.columns[:1]
            part.append(column)
        yield _widened(part)


def _spare(columns: list[Column]) -> float:
    return LINE - sum(column.width + PADDING for column in columns)


def _widened(columns: list[Column]) -> list[Column]:
    """Spare room goes to the cells first, but not all to one long cell, and then to the titles."""
    longest = [max(map(len, own.cells)) for own in columns]
    for wanted in ([min(own, USUAL_TEXT) for own in longest], longest, [len(own.title) + 1 for own in columns]):
        lacking = [max(0, width - own.width) for own, width in zip(columns, wanted, strict=True)]
        share = min(1, _spare(columns) / (sum(lacking) or 1))
        columns = [own._replace(width=own.width + share * more) for own, more in zip(columns, lacking, strict=True)]
    return columns


class SavedFigure(NamedTuple):
    name: str
    caption: str
    width: float  # in inches
    height: float


@cache
def data_file(name: str) -> Any:
    return yaml.safe_load((TEMPLATES / name).read_text(encoding="utf-8"))


def mention(kind: str, name: str) -> str:
    """Stands in the text for a table or a figure, until its number is known."""
    return f"\0{kind}:{name}\0"


def to_do(what: str) -> str:
    """A gap that the records cannot fill."""
    return f"[Authors: {what}.]"


@dataclass
class Document:
    title: str
    folder: Path  # figures are saved here as they are added
    cautions: list[str] = field(default_factory=list)
    methods: list[Block] = field(default_factory=list)
    results: list[Block] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    figures: list[SavedFigure] = field(default_factory=list)
    studies_of_tables: dict[str, list[str]] = field(default_factory=dict)  # by mention, for tables that studies share
    cited: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add_table(self, table: Table) -> str:
        """Gives a mention of it to put into the text. An equal table is not added again."""
        equal = (own for own in self.tables if own.caption == table.caption and own.cells.equals(table.cells))
        if not (known := next(equal, None)):
            self.tables.append(known := table)
        return mention("table", known.name)

    def name_the_studies_of_tables(self, studies: int) -> None:
        """Unless a table holds for all of them."""
        for number, table in enumerate(self.tables):
            if len(names := self.studies_of_tables[mention("table", table.name)]) < studies:
                whose = f"{'Study' if len(names) == 1 else 'Studies'}: {', '.join(names)}."
                self.tables[number] = replace(table, caption=f"{table.caption} {whose}")

    def add_figure(self, figure: SavedFigure) -> str:
        self.figures.append(figure)
        return mention("figure", figure.name)

    def number_by_first_mention(self) -> None:
        text = "".join(block for block in (*self.methods, *self.results) if isinstance(block, str))
        self.tables.sort(key=lambda table: text.index(mention("table", table.name)))
        self.figures.sort(key=lambda figure: text.index(mention("figure", figure.name)))

    def pieces(self, text: str) -> Iterator[tuple[str, str | None]]:
        """The text, with each mention as its kind and number beside its label: ('Table 2', 'table:arms')."""
        numbered = {f"table:{own.name}": f"Table {number}" for number, own in enumerate(self.tables, 1)}
        numbered |= {f"figure:{own.name}": f"Figure {number}" for number, own in enumerate(self.figures, 1)}
        for piece in _MENTION.split(text):
            yield (numbered[piece], piece) if piece in numbered else (piece, None)

    def plain(self, text: str) -> str:
        return re.sub(r"[\x00-\x1f]", " ", "".join(piece for piece, _ in self.pieces(text)))

    def cite(self, *keys: str) -> str:
        """By author and year, which survives pasting into any manuscript."""
        works = [self.cited.setdefault(key, data_file("references.yaml")[key]) for key in keys]
        return "(" + "; ".join(f"{_in_short(work['author'])}, {work['year']}" for work in works) + ")"

    def references(self) -> list[str]:
        return [_in_full(work) for work in sorted(self.cited.values(), key=lambda work: (work["author"], work["year"]))]

    def blocks(self) -> list[Block]:
        """All the text. Tables and figures follow it."""
        return [*self.opening(), *self.methods, *self.results, Heading("References", 1), *self.references()]

    def opening(self) -> list[Block]:
        return [Heading("Cautions", 1), Bullets(self.cautions)] if self.cautions else []


def _in_short(authors: str) -> str:
    names = [author.partition(",")[0] for author in authors.split(" and ")]
    return " and ".join(names) if len(names) < 3 and "others" not in names else f"{names[0]} et al."


def _in_full(work: dict[str, Any]) -> str:
    authors = work["author"].replace(",", "").replace(".", "").replace(" and others", ", et al").replace(" and ", ", ")
    where = [
        work.get("journal") or work.get("booktitle") or work["howpublished"],
        work.get("volume"),
        work.get("pages"),
    ]
    doi = f" doi:{work['doi']}" if "doi" in work else ""
    return f"{authors} ({work['year']}). {work['title']}. {', '.join(str(own) for own in where if own)}.{doi}"
