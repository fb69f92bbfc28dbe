"""A study's tables."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urine_lab.reports.html import readable
from urine_lab.reports.results import Results
from urine_lab.reports.summary import Summary
from urine_lab.runs.records import Comparison, History, Record, Study, read_record, run_folder

BEST_TRIALS = 10


def runs_table(study: Study, records: dict[str, Record], history: History | None, folder: Path) -> pd.DataFrame:
    """The planned runs that have ended, then those of a search's trials, where `split` counts the folds."""

    def row(comparison: Comparison, arm: str, values: dict[str, Any], split: int, record: Record) -> dict[str, Any]:
        # A swept config group may share its name with one of our columns.
        swept = {f"{key}_option" if key == "split" else key: value for key, value in values.items()}
        ended = {"arm": arm, "split": split, "status": record.status, "seconds": round(record.seconds, 2)}
        details = {"run_id": record.id, "error": record.error}
        return ended | swept | comparison.metrics_of(record) | comparison.marks() | details

    rows = [
        row(comparison, arm.name, arm.values, split, records[run_id])
        for comparison, arm, split, run_id, _ in study.entries()
        if run_id in records
    ]
    for trial in history.trials if history else []:
        for fold, run_id in enumerate(trial.runs):
            if record := read_record(run_folder(folder, run_id)):
                rows.append(row(study.comparisons[0], f"trial {trial.number}", trial.params, fold, record))
    return pd.DataFrame(rows, columns=None if rows else ["arm", "split", "status", "seconds"])


def trials_table(history: History) -> pd.DataFrame:
    """A pruned trial has its last score."""
    front = {trial.number for trial in history.front}
    rows = [
        {"trial": trial.number, "status": trial.status}
        | dict(zip_longest(history.objectives, trial.values, fillvalue=np.nan))
        | ({"pareto": trial.number in front} if len(history.objectives) > 1 else {})
        | {"folds": len(trial.runs), "seconds": round(trial.seconds, 2)}
        | {key: "null" if value is None else value for key, value in trial.params.items()}
        | {"error": trial.error}
        for trial in history.trials
    ]
    return pd.DataFrame(rows)


def best_trials(history: History) -> pd.DataFrame:
    """For people: the Pareto front or the best few, and the first trial, which has the default settings."""
    table, objective = trials_table(history), history.objectives[0]
    ranked = table[table["status"] == "finished"].sort_values(objective, ascending=False, kind="stable")
    best = ranked["pareto"] if "pareto" in ranked else np.arange(len(ranked)) < BEST_TRIALS
    shown = ranked[best | (ranked["trial"] == 0)].drop(columns=["status", "folds", "error"])
    cells = shown.astype(object).map(lambda value: f"{value:.3g}" if isinstance(value, float) else str(value))
    cells = cells.assign(trial=cells["trial"].replace("0", "0 (default)"), **readable(shown[[objective]]))
    return cells.rename(columns=lambda name: name.removeprefix("aug.operations."))


def tables_of(summary: Summary) -> dict[str, pd.DataFrame]:
    results = summary.results
    names = [name for name in results.metrics if not name.startswith("val_")]
    means = {name.removeprefix("test_"): results.metric(name).mean(axis=1) for name in names}
    tables = {
        "arms": summary.table,
        "metrics": pd.DataFrame({"arm": summary.table["arm"], **means}),
        **results.tables(summary.shown_arms),
    }
    if not results.comparison.winner and (grid := _grid(summary)) is not None:
        tables["grid"] = grid
    return tables


def factors(results: Results) -> pd.DataFrame:
    """For each arm, the swept values that tell it from others, as text."""
    values = pd.DataFrame([{key: str(value) for key, value in arm.values.items()} for arm in results.arms])
    return values.loc[:, values.nunique() > 1].drop(columns="aug.use", errors="ignore").fillna("")


def _grid(summary: Summary) -> pd.DataFrame | None:
    """Test scores with the last swept setting across and the others down, as papers print them."""
    varied = factors(summary.results)
    settings = [key for key in varied if key != "aug"]
    if not settings:
        return None
    across = settings[-1]
    down = [key for key in varied if key != across]
    scores = varied.assign(score=summary.table["test"], metric=summary.metric)
    grid = scores.pivot_table("score", down or "metric", across, aggfunc="first", sort=False)
    return grid.rename_axis(columns=None).reset_index()


def readable_arms(table: pd.DataFrame) -> pd.DataFrame:
    def span(low: float, high: float, form: str) -> str:
        return "n/a" if np.isnan(low) else f"{low:{form}} to {high:{form}}"

    rows = []
    for row in table.to_dict("records"):
        cells = {"arm": row["arm"], "val": f"{row['val']:.3f}", "test": f"{row['test']:.3f}"}
        cells["95% interval"] = span(row["low"], row["high"], ".3f")
        if not np.isnan(row["difference"]):
            if table["against"].nunique() > 1:
                cells["against"] = row["against"]
            cells["difference"] = f"{row['difference']:+.3f}"
            cells["its interval"] = span(row["difference_low"], row["difference_high"], "+.3f")
            cells["p (Holm)"] = "n/a" if np.isnan(row["p_holm"]) else f"{row['p_holm']:.3f}"
        rows.append(cells)
    return pd.DataFrame(rows).fillna("")
