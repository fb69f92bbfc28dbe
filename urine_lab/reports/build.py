"""Writing and printing a study's report, from its folder alone."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from urine_lab.core.errors import UserError, some
from urine_lab.core.storage import digest, write_text
from urine_lab.core.tables import write_csv
from urine_lab.core.terminal import print_table, say
from urine_lab.core.version import __version__
from urine_lab.reports import sentences
from urine_lab.reports.cautions import cautions
from urine_lab.reports.crop_results import CropResults
from urine_lab.reports.photo_results import PhotoResults
from urine_lab.reports.summary import Summary
from urine_lab.reports.tabulate import readable_arms, readable_effects, runs_table, tables_of, trials_table
from urine_lab.runs.manifest import Manifest
from urine_lab.runs.records import (
    MANIFEST_FILE,
    STUDY_FILE,
    TRIALS_FILE,
    Arm,
    Comparison,
    History,
    Record,
    Study,
    read_record,
    read_records,
)
from urine_lab.runs.validated import same_settings

_RESULTS: dict[str, type[CropResults | PhotoResults]] = {"crop": CropResults, "photo": PhotoResults}


class Report:
    def __init__(self, study: Study, folder: Path, records: dict[str, Record]) -> None:
        self.study, self.folder, self.records = study, folder, records
        self.history = History.read(folder / TRIALS_FILE) if (folder / TRIALS_FILE).exists() else None
        self.summaries = [self._summarise(part, number) for number, part in enumerate(study.comparisons, 1)]

    def _summarise(self, comparison: Comparison, number: int) -> Summary | None:
        """The arms of the most complete split, on the splits that they all have. None if no run has finished."""
        finished = {run_id for run_id, record in self.records.items() if record.status == "finished"}
        sound = self._sound_arms(comparison)
        by_split = ([arm for arm in sound if finished.issuperset(arm.ids(split))] for split in comparison.splits)
        arms = max(by_split, key=len)
        splits = [split for split in comparison.splits if all(finished.issuperset(arm.ids(split)) for arm in arms)]
        kind = _RESULTS[comparison.unit]
        return Summary(kind(comparison, number, self.folder, self.records, arms, splits)) if arms else None

    def _sound_arms(self, comparison: Comparison) -> list[Arm]:
        """Without those that failed more often than others, or lag far behind: they would shrink every arm's splits."""
        statuses = (
            Counter(self.records[run_id].status for run_id in arm.all_ids if run_id in self.records)
            for arm in comparison.arms
        )
        begun = [(arm, own) for arm, own in zip(comparison.arms, statuses, strict=True) if own["finished"]]
        fewest = min((own["failed"] for _, own in begun), default=0)
        begun = [(arm, own) for arm, own in begun if own["failed"] == fewest]
        usual = statistics.median_high([own["finished"] for _, own in begun] or [0])
        return [arm for arm, own in begun if own["finished"] >= usual - 1 - len(arm.replicates)]

    @classmethod
    def of(cls, folder: Path) -> "Report":
        if not (folder / STUDY_FILE).exists():
            cause = f"it has no {STUDY_FILE}" if folder.exists() else "it does not exist"
            near = sorted(path.parent for place in (folder, Path("outputs")) for path in place.glob(f"*/{STUDY_FILE}"))
            fix = f"The studies here are {some(dict.fromkeys(near), 8)}." if near else "Give one under outputs/."
            raise UserError(f"{folder} is not a study's folder: {cause}. {fix}")
        study = Study.read(folder / STUDY_FILE)
        return cls(study, folder, read_records(study, folder))

    @property
    def version(self) -> str:
        """Changes whenever the report would."""
        started = sorted((run_id, record.started) for run_id, record in self.records.items())
        return digest(self._status(), started, __version__)

    def is_written(self) -> bool:
        stamp = self.folder / "plan" / "reported"
        present = all(path.exists() for path in (stamp, self.folder / "report.html", self.folder / "runs.csv"))
        return present and stamp.read_text() == self.version

    def write(self) -> None:
        # Matplotlib is slow to import, and a finished study has its report already.
        from urine_lab.reports import page
        from urine_lab.reports.figures import figures_of
        from urine_lab.reports.plotting import Drawn, Picture, footer_of, pictures_of
        from urine_lab.reports.search_figures import search_figures

        write_csv(runs_table(self.study, self.records, self.history, self.folder), self.folder / "runs.csv")

        def draw(figures: Iterable[Drawn], number: int) -> list[Picture]:
            pictures = pictures_of(figures, footer_of(self.study.comparisons[number - 1]))
            for name, _, svg in pictures:
                write_text(self.folder / "figures" / self.study.file_name(number, f"{name}.svg"), svg)
            return pictures

        def write_section(summary: Summary) -> dict[str, object]:
            number, marks = summary.results.number, summary.results.comparison.marks()
            tables = tables_of(summary)
            for name, table in tables.items():
                write_csv(table.assign(**marks), self.folder / "tables" / self.study.file_name(number, f"{name}.csv"))
            return page.section(summary, tables, draw(figures_of(summary), number))

        search = None
        if self.history:
            write_csv(
                trials_table(self.history).assign(**self.study.comparisons[0].marks()), self.folder / "trials.csv"
            )
            search = page.search_section(self.history, draw(search_figures(self.history), 1))
        sections = [write_section(summary) if summary else None for summary in self.summaries]
        write_text(self.folder / "report.html", page.study_page(self.study, sections, search, self._status()))
        write_text(self.folder / "plan" / "reported", self.version)

    def print(self) -> None:
        for summary in filter(None, self.summaries):
            comparison = summary.results.comparison
            say(f"\n{comparison.title or self.study.name}: {summary.metric}", "bold")
            print_table(readable_arms(summary.table.iloc[summary.shown]), ["arm", "against"])
            if len(summary.effects):
                print_table(readable_effects(summary.effects), ["operation", "baseline"])
            for caution in filter(None, [comparison.protocol, comparison.caveat, *cautions(summary)]):
                say(caution, "yellow")
            say(f"\n{sentences.headline(summary)}", "bold")
            for sentence in (*sentences.findings(summary), *sentences.context(summary)):
                say(sentence)
        say("\n".join(["", *self._status(), f"Report: {self.folder / 'report.html'}"]))

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """The figures that stand for the whole study, as (step, value) pairs. A search's have a step for each trial."""
        metrics: dict[str, float] = {}
        for summary in filter(None, self.summaries):
            low, high = summary.headline.interval()
            figures = {"headline": summary.headline.value, "headline_low": low, "headline_high": high}
            if summary.background:
                figures["background_alone"] = summary.background[0].value
            figures |= {
                f"test/{arm.replace('/', '_')}": score for arm, score in summary.table[["arm", "test"]].to_numpy()
            }
            metrics |= {self.study.file_name(summary.results.number, name): v for name, v in figures.items()}
        curves = {name: [(0, value)] for name, value in metrics.items()}
        if self.history:
            scores = sorted((t.number, t.values[0]) for t in self.history.trials if t.status == "finished")
            best = accumulate(scores, lambda before, latest: (latest[0], max(before[1], latest[1])))
            curves |= {"search/score": scores, "search/best": list(best)}
            curves |= {f"importance/{name}": [(0, share)] for name, share in self.history.importances.items()}
        return curves

    def arms(self) -> Iterator[tuple[Comparison, Arm, dict[Any, Any]]]:
        """Every planned arm with its row of the table, which is empty for one that is left out."""
        for comparison, summary in zip(self.study.comparisons, self.summaries, strict=True):
            rows = summary.table.set_index("arm").to_dict("index") if summary else {}
            yield from ((comparison, arm, rows.get(arm.name, {})) for arm in comparison.arms)

    def conclusion(self) -> str:
        return " ".join(
            sentence
            for summary in filter(None, self.summaries)
            for sentence in (sentences.headline(summary), *sentences.findings(summary))
        )

    def _status(self) -> list[str]:
        ended = [record.status for record in self.records.values()]
        planned = len({entry.run_id for entry in self.study.entries()})
        failed = f", {ended.count('failed')} failed (see runs.csv)" if "failed" in ended else ""
        lines = [f"{ended.count('finished')} of {planned} runs finished{failed}."]
        if self.history:
            counts = Counter(trial.status for trial in self.history.trials)
            ways = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
            lines.insert(0, f"{counts.total()} of {self.history.planned} trials ended: {ways}.")
        return [*lines, self._saved_model(first)] if (first := self.summaries[0]) else lines

    def saved_arm(self) -> str | None:
        """The arm whose model model/ really holds: a refit may have failed, or the choice changed since."""
        try:
            manifest = Manifest.read(self.folder / "model" / MANIFEST_FILE)
        except (FileNotFoundError, UserError):
            return None
        refit = read_record(self.folder / "refit")

        def is_saved(arm: Arm) -> bool:
            if manifest.arm_runs:
                return manifest.arm_runs == digest(arm.runs)
            own = (self.records[run_id] for run_id in arm.runs.values() if run_id in self.records)
            refitted = refit and refit.id == manifest.run_id and any(same_settings(refit, record) for record in own)
            return bool(refitted) or manifest.run_id in arm.runs.values()

        # Equal arms share their runs, so the chosen one is asked first.
        chosen = [summary.chosen for summary in self.summaries[:1] if summary]
        return next((arm.name for arm in (*chosen, *self.study.comparisons[0].arms) if is_saved(arm)), None)

    def _saved_model(self, summary: Summary) -> str:
        chosen, saved = summary.chosen, self.saved_arm()
        again = "Run the study's command again to train and save the chosen model"
        name = ", ".join(filter(None, [summary.results.comparison.title, chosen.name]))
        if not (self.folder / "model" / MANIFEST_FILE).exists():
            return f"No model is saved. {again}."
        if saved != chosen.name:
            held = f"'{saved}'" if saved else "a model from elsewhere"
            return (
                f"The saved model is not the chosen one: model/ holds {held}, and validation favours '{name}'. {again}."
            )
        record = read_record(self.folder / "refit") or summary.results.record(chosen, summary.results.splits[0])
        model = chosen.config["model"]
        kind = model.get("_target_") or model["task"]
        if kept := [tried["candidate"] for tried in record.candidates if tried["kept"]]:
            kind = f"{'the average of ' if len(kept) > 1 else ''}{' and '.join(kept)}, as model=auto chose"
        several = len(self.study.comparisons) > 1 or len(summary.results.arms) > 1
        return f"Saved model: {kind}" + (f", with the settings of the arm '{name}'." if several else ".")
