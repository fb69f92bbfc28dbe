"""A study's tables."""

from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urine_lab.reports.html import readable
from urine_lab.reports.results import Results
from urine_lab.reports.sentences import settling, signed
from urine_lab.reports.summary import MOST_SHOWN, Summary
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
        row(comparison, arm.name, arm.values | ({} if seed is None else {"seed": seed}), split, records[run_id])
        for comparison, arm, split, run_id, _, seed in study.entries()
        if run_id in records
    ]
    for trial in history.trials if history else []:
        for fold, run_id in enumerate(trial.runs):
            if record := read_record(run_folder(folder, run_id)):
                rows.append(row(study.comparisons[0], f"trial {trial.number}", trial.params, fold, record))
    return pd.DataFrame(rows, columns=None if rows else ["arm", "split", "status", "seconds"])


def trials_table(history: History) -> pd.DataFrame:
    """A pruned trial's last score has a column of its own, since it comes from less training or fewer folds."""
    front, winner = {trial.number for trial in history.front}, history.winner
    rows = [
        {"trial": trial.number, "status": trial.status, "winner": trial is winner}
        | dict(zip_longest(history.objectives, trial.values if trial.status == "finished" else (), fillvalue=np.nan))
        | (dict.fromkeys(winner.metrics, np.nan) if winner else {})
        | trial.metrics
        | {"partial_score": trial.values[0] if trial.status == "pruned" else np.nan}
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
    shown = ranked[best | (ranked["trial"] == 0)]
    marks = [
        ", ".join(mark for mark, holds in (("default", number == 0), ("winner", won)) if holds)
        for number, won in shown[["trial", "winner"]].to_numpy()
    ]
    shown = shown.drop(columns=["status", "winner", "partial_score", "folds", "error"])
    cells = shown.astype(object).map(lambda value: f"{value:.3g}" if isinstance(value, float) else str(value))
    names = [f"{number} ({mark})" if mark else number for number, mark in zip(cells["trial"], marks, strict=True)]
    cells = cells.assign(trial=names, **readable(shown.filter(regex="^val_")))
    return cells.rename(columns=lambda name: name.removeprefix("aug.operations.").removeprefix("model."))


def tables_of(summary: Summary) -> dict[str, pd.DataFrame]:
    results = summary.results
    names = [name for name in results.metrics if not name.startswith("val_")]
    means = {name.removeprefix("test_"): results.metric(name).mean(axis=1) for name in names}
    tables = {
        "arms": summary.table,
        "metrics": pd.DataFrame({"arm": summary.table["arm"], **means}),
        **results.tables(summary.shown_arms),
    }
    more = {"effects": summary.effects, "learning_curve": summary.learning_curve, "candidates": candidates(summary)}
    if results.tested_sites:
        more["sites"] = by_site(summary)
    tables |= {name: table for name, table in more.items() if len(table)}
    if not (results.comparison.winner or results.arms[0].screen) and (grid := _grid(summary)) is not None:
        tables["grid"] = grid
    return tables


def candidates(summary: Summary) -> pd.DataFrame:
    """What each run of model=auto has tried."""
    results = summary.results
    return pd.DataFrame(
        {"arm": arm.name, "split": split, **tried}
        for arm in summary.shown_arms
        for split in results.splits
        for tried in results.record(arm, split).candidates
    )


def by_site(summary: Summary) -> pd.DataFrame:
    """The test score of each site that was left out, with the arm that validation chose without it."""
    results = summary.results
    scores, tested = results.metric(f"test_{results.comparison.metric}"), results.held_out("test")
    return pd.DataFrame(
        {"site": site, "groups": len(set(results.groups[tested[at]])), f"{results.comparison.unit}s": tested[at].sum()}
        | {"arm": results.arms[arm].name, "test": scores[arm, at]}
        for at, (site, arm) in enumerate(zip(results.tested_sites, summary.within_splits, strict=True))
    )


def factors(results: Results) -> pd.DataFrame:
    """For each arm, the swept values that tell it from others, as text."""
    values = pd.DataFrame([{key: str(value) for key, value in arm.values.items()} for arm in results.arms])
    return values.loc[:, values.nunique() > 1].drop(columns="aug.use", errors="ignore").fillna("")


def grid_columns(results: Results) -> str | None:
    """The setting whose values head the columns of the grid."""
    return next((key for key in reversed(factors(results).columns) if key != "aug"), None)


def _grid(summary: Summary) -> pd.DataFrame | None:
    """Test scores with the last swept setting across and the others down, as papers print them."""
    varied, across = factors(summary.results), grid_columns(summary.results)
    if not across or list(varied) == ["split.train_share"]:
        return None
    down = [key for key in varied if key != across]
    scores = varied.assign(score=summary.table["test"], metric=summary.metric)
    grid = scores.pivot_table("score", down or "metric", across, aggfunc="first", sort=False)
    return grid.rename_axis(columns=None).reset_index()


def span(low: float, high: float, spell: Callable[[float], str] = signed) -> str:
    return "n/a" if np.isnan(low) else f"{spell(low)} to {spell(high)}"


def verdict_cells(row: Any) -> dict[str, str]:
    p_holm = "n/a" if np.isnan(p := row["p_holm"]) else "<0.001" if p < 0.001 else f"{p:.3f}"
    return {"p (Holm)": p_holm, "verdict": row["verdict"] + (" (Brier)" if row["evidence"] == "brier" else "")}


def readable_arms(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for row in table.to_dict("records"):
        cells = {"arm": row["arm"], "val": f"{row['val']:.3f}", "test": f"{row['test']:.3f}"}
        cells["95% CI"] = span(row["low"], row["high"], "{:.3f}".format)
        if not np.isnan(row["difference"]):
            if table["against"].nunique() > 1:
                cells["against"] = row["against"]
            cells["difference"] = signed(row["difference"])
            cells["CI of difference"] = span(row["difference_low"], row["difference_high"])
            cells |= verdict_cells(row)
        rows.append(cells)
    return pd.DataFrame(rows).fillna("")


def readable_effects(effects: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {"operation": row["operation"]}
        | ({"baseline": row["baseline"]} if effects["baseline"].nunique() > 1 else {})
        | {"effect": signed(row["effect"]), "95% CI": span(row["low"], row["high"]), "Brier": signed(row["brier"])}
        | verdict_cells(row)
        | {"to settle it": settling(row).lower() if pd.notna(row["needed"]) else ""}
        for _, row in effects.sort_values("effect", ascending=False, kind="stable").head(MOST_SHOWN).iterrows()
    ]
    return pd.DataFrame(rows)
