"""A study's tables."""

import numpy as np
import pandas as pd

from urine_lab.metrics.classification import confusion, per_class
from urine_lab.records import Record, Study
from urine_lab.reports.results import Results
from urine_lab.reports.summary import Summary


def runs_table(study: Study, records: dict[str, Record]) -> pd.DataFrame:
    rows = []
    for comparison, arm, split, run_id, _ in study.entries():
        if record := records.get(run_id):
            # A swept config group may share its name with one of our columns.
            swept = {f"{key}_option" if key == "split" else key: value for key, value in arm.values.items()}
            ended = {"arm": arm.name, "split": split, "status": record.status, "seconds": round(record.seconds, 2)}
            details = {"run_id": run_id, "error": record.error}
            rows.append(ended | swept | comparison.metrics_of(record) | comparison.marks() | details)
    return pd.DataFrame(rows, columns=None if rows else ["arm", "split", "status", "seconds"])


def tables_of(summary: Summary) -> dict[str, pd.DataFrame]:
    """Per-class figures and confusions are of each arm's test predictions, pooled over the splits."""
    results = summary.results
    classes = results.comparison.classes
    by_class, confusions = {}, {}
    for arm in results.arms:
        positions, probabilities = results.test_predictions(arm)
        truth = results.truth[positions]
        by_class[arm.name] = per_class(truth, probabilities).set_axis(classes)
        counts = confusion(truth, probabilities.argmax(axis=1), len(classes))
        confusions[arm.name] = pd.DataFrame(counts, index=classes, columns=[f"as {name}" for name in classes])

    names = results.comparison.metrics_of(results.record(results.arms[0], results.splits[0]))
    means = {
        name.removeprefix("test_"): results.metric(name).mean(axis=1) for name in names if name.startswith("test_")
    }
    tables = {
        "arms": summary.table,
        "metrics": pd.DataFrame({"arm": summary.table["arm"], **means}),
        "per_class": pd.concat(by_class, names=["arm", "class"]).reset_index(),
        "confusion": pd.concat(confusions, names=["arm", "class"]).reset_index(),
        "classes": _classes(results),
    }
    if (grid := _grid(summary)) is not None:
        tables["grid"] = grid
    return tables


def _classes(results: Results) -> pd.DataFrame:
    by_class = results.crops.groupby("scored")
    table = pd.DataFrame({"crops": by_class.size(), "groups": by_class["group"].nunique()})
    return table.rename_axis("class").reset_index()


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


def recall_by_split(summary: Summary) -> pd.DataFrame:
    results = summary.results
    recalls = {split: results.record(summary.winner, split).per_class["test"]["recall"] for split in results.splits}
    return pd.DataFrame(recalls, dtype=float)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Cells as text for people."""

    def spell(value: object) -> str:
        if isinstance(value, float):
            return "n/a" if np.isnan(value) else f"{value:.3f}"
        return str(value)

    return table.astype(object).map(spell)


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
