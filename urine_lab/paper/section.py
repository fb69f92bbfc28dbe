"""One set of comparable arms in a paper, and where its tables and figures go."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from urine_lab.paper.document import Document, SavedFigure, Table
from urine_lab.paper.figure_files import save_figure
from urine_lab.paper.names import paragraph, quoted, term
from urine_lab.reports.build import Report
from urine_lab.reports.plotting import footer_of
from urine_lab.reports.provenance import environment
from urine_lab.reports.results import Results
from urine_lab.reports.summary import Summary
from urine_lab.runs.records import Arm, Comparison

# Earlier versions trained differently in ways that their records do not show.
DESCRIBED_SINCE = (0, 4)
OUR_KINDS = {"classifier", "detector", "hybrid", "auto"}


@dataclass(frozen=True)
class Section:
    document: Document
    name: str
    report: Report
    summary: Summary
    number: int  # counted from 1
    alone: bool

    @property
    def results(self) -> Results:
        return self.summary.results

    @property
    def comparison(self) -> Comparison:
        return self.results.comparison

    @property
    def metric(self) -> str:
        return term(self.comparison.metric)

    @property
    def detects(self) -> bool:
        return self.comparison.unit == "photo"

    def config(self, group: str) -> dict[str, Any]:
        """Of the baseline."""
        return self.results.arms[0].config.get(group, {})

    @cached_property
    def environment(self) -> dict[str, list[str]]:
        return environment(self.results.all_records)

    @cached_property
    def is_current(self) -> bool:
        """Whether the runs were trained in the way that the methods text describes."""
        versions = {record.environment.get("urine-lab", "0.0") for record in self.results.all_records}
        return all(tuple(map(int, version.split(".")[:2])) >= DESCRIBED_SINCE for version in versions)

    @cached_property
    def described(self) -> dict[str, Arm]:
        """For each kind of model, the arm that the text describes: a search's winner, or else the first."""
        first: dict[str, Arm] = {}
        for arm in [*([self.summary.chosen] if self.comparison.winner else []), *self.results.arms]:
            first.setdefault(kind_of(arm), arm)
        return first

    @property
    def marks(self) -> str:
        """Every table and figure of results carries these."""
        unfinished = (self.results.arms, self.results.splits) != (self.comparison.arms, self.comparison.splits)
        return paragraph(
            self.comparison.synthetic and "SYNTHETIC DATA.",
            self.comparison.leaky and "LEAKY SPLIT: scores are inflated.",
            unfinished and "UNFINISHED STUDY.",
        )

    def cite(self, *keys: str) -> str:
        return self.document.cite(*keys)

    def worded(self, text: str) -> str:
        """One of the report's sentences, with the arms' names as the paper spells them."""
        for arm in self.comparison.arms:
            text = text.replace(f"'{arm.name}'", quoted(arm.name))
        return text

    def _file_name(self, name: str) -> str:
        return name if self.number == 1 else f"{name}-{self.number}"

    def _caption(self, caption: str) -> str:
        return paragraph(self.worded(caption), not self.alone and f"Study: {self.name}.", self.marks)

    def methods_table(self, name: str, caption: str, cells: pd.DataFrame) -> str:
        """Studies with equal tables share one."""
        mention = self.document.add_table(Table(self._file_name(name), caption, cells))
        if self.name not in (studies := self.document.studies_of_tables.setdefault(mention, [])):
            studies.append(self.name)
        return mention

    def table(self, name: str, caption: str, cells: pd.DataFrame) -> str:
        return self.document.add_table(Table(self._file_name(name), self._caption(caption), cells))

    def figure(self, name: str, caption: str, figure: Figure) -> str:
        name = self._file_name(name)
        size = save_figure(figure, footer_of(self.comparison), self.document.folder / "figures" / name)
        return self.document.add_figure(SavedFigure(name, self._caption(caption), *size))


def kind_of(arm: Arm) -> str:
    model = arm.config.get("model", {})
    return model.get("_target_") or model.get("task", "")
