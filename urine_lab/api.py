"""Studies from Python: `urine_lab.run`, `urine_lab.load` and `urine_lab.build`."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from urine_lab.cli import OUTCOME_VARIABLE
from urine_lab.core.errors import UserError
from urine_lab.reports.build import Report
from urine_lab.reports.summary import Summary
from urine_lab.reports.tabulate import runs_table, trials_table

if TYPE_CHECKING:
    from pytorch_lightning import LightningDataModule, LightningModule


class Study:
    """A study's results, read from its folder. The tables have the columns of their CSV files."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        self._report = Report.of(self.folder)

    def __repr__(self) -> str:
        return f"Study('{self.folder}')"

    def __fspath__(self) -> str:
        return str(self.folder)

    @cached_property
    def runs(self) -> pd.DataFrame:
        runs = runs_table(self._report.study, self._report.records, self._report.history, self.folder)
        return runs.replace({"error": {"": float("nan")}})

    @cached_property
    def arms(self) -> pd.DataFrame:
        return self._of_all_sections(lambda summary: summary.table)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """It has no rows unless the study tells single operations apart."""
        return self._of_all_sections(lambda summary: summary.effects)

    def _of_all_sections(self, table_of: Callable[[Summary], pd.DataFrame]) -> pd.DataFrame:
        summaries = filter(None, self._report.summaries)
        tables = [table_of(summary).assign(**summary.results.comparison.marks()) for summary in summaries]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    @cached_property
    def trials(self) -> pd.DataFrame | None:
        """None for a study that is no search."""
        history, marks = self._report.history, self._report.study.comparisons[0].marks()
        return trials_table(history).assign(**marks) if history else None

    @property
    def chosen(self) -> str | None:
        """The arm whose settings the saved model has. None while no model is saved."""
        return self._report.saved_arm()


def load(folder: str | Path) -> Study:
    return Study(folder)


def run(*arguments: str) -> Study:
    """What `python run.py` does with these arguments. Raises UserError where that would end in an error.

    It runs in a process of its own, so that a script needs no main guard, and a notebook gets its edited files.
    """
    with tempfile.TemporaryDirectory() as scratch:
        outcome = Path(scratch, "outcome.json")
        # Own parts are found wherever this process would find them.
        variables = {OUTCOME_VARIABLE: str(outcome), "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        command = [sys.executable, "-u", "-m", "urine_lab", "run", *map(str, arguments)]
        with subprocess.Popen(
            command,
            env=os.environ | variables | {"PYTHONIOENCODING": "utf-8"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        ) as process:
            try:
                for line in process.stdout or ():
                    print(line, end="", flush=True)  # a notebook does not show a child's own output
            except KeyboardInterrupt:
                process.terminate()
                raise
        ended = json.loads(outcome.read_text()) if outcome.exists() else {}
    if not ended.get("folder"):
        raise UserError(
            ended.get("error") or f"No study was run (exit code {process.returncode}); see the output above."
        )
    return Study(ended["folder"])


def build(*arguments: str) -> "tuple[LightningModule, LightningDataModule]":
    """The module and the data module of one run, for a plain Lightning `Trainer`. The arguments are run.py's."""
    import torch

    from urine_lab.cli.app import compose_once
    from urine_lab.study.grid import single_run
    from urine_lab.study.plan import make_plan

    (only,) = make_plan([single_run(compose_once(arguments))], "", sweep=False).runs.values()
    only.task.prepare(only.job, "cpu")
    torch.manual_seed(only.job.split_seed)
    return only.task.module(only.job), only.task.data_module(only.job, test=only.test)
