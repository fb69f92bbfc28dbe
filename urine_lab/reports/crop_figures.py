"""The figures of a classifier's report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from urine_lab.metrics.classification import confusion
from urine_lab.reports.crop_results import CropResults
from urine_lab.reports.plotting import Drawn, class_curves, confusion_map, heat_map, name_rows, width_for
from urine_lab.reports.summary import Summary
from urine_lab.reports.tabulate import factors, grid_columns

MOST_SERIES = 10
CONFUSION_KEY = "Colour shows the share of the true class."
STANDARD_ERRORS = (
    "Bars are ± one standard error over the splits. The splits share data, so the bars understate the uncertainty."
)


def crop_figures(summary: Summary, results: CropResults) -> Iterator[Drawn]:
    chosen = summary.chosen
    if len(results.arms) > 1 and not results.comparison.winner:
        yield "accuracy_loss", f"Test accuracy and loss of each arm. {STANDARD_ERRORS}", _accuracy_loss(summary)

    positions, probabilities = results.test_predictions(chosen)
    truth, classes = results.truth[positions], results.comparison.classes
    by_run = pd.DataFrame([record.per_class["test"]["recall"] for record in results.records_of(chosen)], dtype=float)
    recalls = by_run.groupby(np.repeat(results.tested_sites or results.splits, results.seeds), sort=False).mean().T
    by = "site" if results.tested_sites else "split"
    yield "recall", f"Test recall by class and {by}, for '{chosen.name}'.", heat_map(recalls, recalls, ".2f", by)
    caption = f"Confusion matrix of '{chosen.name}', summed over the test partitions. {CONFUSION_KEY}"
    yield "confusion", caption, confusion_figure(truth, probabilities, classes)
    caption = f"ROC curves of '{chosen.name}' on the test data, each class against the rest."
    yield "roc", caption, roc_figure(truth, probabilities, classes)


def confusion_figure(truth: np.ndarray, probabilities: np.ndarray, classes: list[str]) -> Figure:
    return confusion_map(pd.DataFrame(confusion(truth, probabilities.argmax(axis=1), len(classes)), classes, classes))


def roc_figure(truth: np.ndarray, probabilities: np.ndarray, classes: list[str]) -> Figure:
    curves = []
    for index, name in enumerate(classes):
        if 0 < (truth == index).sum() < len(truth):
            false_rate, true_rate, _ = roc_curve(truth == index, probabilities[:, index])
            curves.append((name, float(np.trapezoid(true_rate, false_rate)), false_rate, true_rate))
    return class_curves(curves, "AUC", "false positive rate", "true positive rate")


def means_with_errors(axes: Axes, values: pd.DataFrame, rows: pd.Categorical, series: pd.Categorical) -> None:
    """`values` has a row for each arm and a column for each split. `rows` and `series` say where each arm goes."""
    for number, label in enumerate(series.categories):
        members = series.codes == number
        shown, heights = values[members], rows.codes[members] + ((number + 0.5) / len(series.categories) - 0.5) * 0.7
        axes.errorbar(shown.mean(axis=1), heights, xerr=shown.sem(axis=1).fillna(0), fmt="o", ms=4, label=label)
    axes.locator_params("x", nbins=5)
    name_rows(axes, list(rows.categories))


def _accuracy_loss(summary: Summary) -> Figure:
    results = summary.results
    varied = factors(results).iloc[summary.shown]
    rows, series = summary.table["arm"].iloc[summary.shown], pd.Series("", index=varied.index)
    last = grid_columns(results)
    if len(varied.columns) > 1 and varied[last].nunique() <= MOST_SERIES:
        rows, series = varied.drop(columns=last).agg(", ".join, axis=1), f"{last}=" + varied[last]
    names, series_names = rows.unique(), series.unique()
    figure = Figure((6.5 + width_for(list(names)), 1.5 + len(names) * (0.17 + 0.08 * len(series_names))))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, metric in zip(panels, ("accuracy", "loss"), strict=True):
        values = pd.DataFrame(results.metric(f"test_{metric}")[summary.shown])
        means_with_errors(axes, values, pd.Categorical(rows, names), pd.Categorical(series, series_names))
        axes.set_xlabel(f"test {metric}")
    if len(series_names) > 1:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure
