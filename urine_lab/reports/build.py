"""Writing and printing a study's report, from its folder alone."""

from pathlib import Path

import pandas as pd
from rich import box
from rich.table import Table

from urine_lab.errors import UserError
from urine_lab.records import MANIFEST_FILE, STUDY_FILE, Record, Study, read_records
from urine_lab.reports.results import gather
from urine_lab.reports.summary import Summary, summarise
from urine_lab.reports.tabulate import readable_arms, runs_table, tables_of
from urine_lab.storage import digest, write_text
from urine_lab.tables import write_csv
from urine_lab.terminal import console, say


class Report:
    def __init__(self, study: Study, folder: Path, records: dict[str, Record]) -> None:
        self.study, self.folder, self.records = study, folder, records
        gathered = (gather(part, number, folder, records) for number, part in enumerate(study.comparisons, 1))
        self.summaries = [summarise(results) if results else None for results in gathered]

    @classmethod
    def of(cls, folder: Path) -> "Report":
        if not (folder / STUDY_FILE).exists():
            raise UserError(f"{folder} is not a study's folder: it has no {STUDY_FILE}. Give one under outputs/.")
        study = Study.read(folder / STUDY_FILE)
        return cls(study, folder, read_records(study, folder))

    @property
    def version(self) -> str:
        """Changes whenever the report would."""
        return digest(self._status(), sorted((run_id, record.started) for run_id, record in self.records.items()))

    def is_written(self) -> bool:
        stamp = self.folder / "plan" / "reported"
        present = all(path.exists() for path in (stamp, self.folder / "report.html", self.folder / "runs.csv"))
        return present and stamp.read_text() == self.version

    def write(self) -> None:
        # Matplotlib is slow to import, and a finished study has its report already.
        from urine_lab.reports import page
        from urine_lab.reports.figures import draw_figures

        write_csv(runs_table(self.study, self.records), self.folder / "runs.csv")

        def write_section(summary: Summary) -> dict[str, object]:
            number, marks = summary.results.number, summary.results.comparison.marks()
            tables, pictures = tables_of(summary), draw_figures(summary)
            for name, table in tables.items():
                write_csv(table.assign(**marks), self.folder / "tables" / self.study.file_name(number, f"{name}.csv"))
            for name, _, svg in pictures:
                write_text(self.folder / "figures" / self.study.file_name(number, f"{name}.svg"), svg)
            return page.section(summary, tables, pictures)

        sections = [write_section(summary) if summary else None for summary in self.summaries]
        write_text(self.folder / "report.html", page.render(self.study, sections, self._status()))
        write_text(self.folder / "plan" / "reported", self.version)

    def print(self) -> None:
        for summary in filter(None, self.summaries):
            comparison = summary.results.comparison
            say(f"\n{comparison.title or self.study.name}: {summary.metric}", "bold")
            _print_table(readable_arms(summary.table))
            for sentence in summary.sentences():
                say(sentence)
            for caution in filter(None, [comparison.protocol, comparison.caveat, *summary.cautions]):
                say(caution, "yellow")
            say(summary.conclusion, "bold")
        say("\n".join(["", *self._status(), f"Report: {self.folder / 'report.html'}"]))

    def metrics(self) -> dict[str, float]:
        """The figures that stand for the whole study."""
        metrics: dict[str, float] = {}
        for summary in filter(None, self.summaries):
            low, high = summary.headline.interval()
            figures = {"headline": summary.headline.value, "headline_low": low, "headline_high": high}
            figures["background_alone"] = summary.background.value
            figures |= {f"test/{arm}": score for arm, score in summary.table[["arm", "test"]].to_numpy()}
            metrics |= {self.study.file_name(summary.results.number, name): v for name, v in figures.items()}
        return metrics

    def conclusion(self) -> str:
        return " ".join(summary.conclusion for summary in filter(None, self.summaries))

    def _status(self) -> list[str]:
        ended = [record.status for record in self.records.values()]
        planned = len({entry.run_id for entry in self.study.entries()})
        failed = f", {ended.count('failed')} failed (see runs.csv)" * ("failed" in ended)
        lines = [f"{ended.count('finished')} of {planned} runs finished{failed}."]
        if (self.folder / "model" / MANIFEST_FILE).exists() and (first := self.summaries[0]):
            arm = ", ".join(filter(None, [first.results.comparison.title, first.chosen.name]))
            kept = ", the baseline, since no arm beats it detectably on validation"
            reason = kept * (len(first.results.arms) > 1 and first.chosen is first.results.arms[0])
            lines.append(f"The model in model/ is '{arm}'{reason}.")
        return lines


def _print_table(frame: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for name in frame.columns:
        textual = name in ("arm", "against")
        table.add_column(name, justify="left" if textual else "right", overflow="fold", no_wrap=not textual)
    for row in frame.to_numpy():
        table.add_row(*row)
    console.print(table)
