"""The figures of a classifier's report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from urine_lab.metrics.classification import confusion
from urine_lab.reports.crop_results import CropResults
from urine_lab.reports.plotting import Drawn, class_curves, confusion_map, heat_map, name_rows, width_for
from urine_lab.reports.summary import Summary
from urine_lab.reports.tabulate import factors

MOST_SERIES = 10


def crop_figures(summary: Summary, results: CropResults) -> Iterator[Drawn]:
    chosen = summary.chosen
    if len(results.arms) > 1 and not results.comparison.winner:
        caption = "Test accuracy and loss, ± one standard error over splits as in the crystal paper. Splits overlap, "
        yield "accuracy_loss", caption + "so these bars are narrower than honest intervals.", _accuracy_loss(summary)

    positions, probabilities = results.test_predictions(chosen)
    truth, classes = results.truth[positions], results.comparison.classes
    by_run = pd.DataFrame([record.per_class["test"]["recall"] for record in results.records_of(chosen)], dtype=float)
    recalls = by_run.groupby(np.repeat(results.splits, results.seeds)).mean().T
    yield "recall", f"Test recall by class and split, for '{chosen.name}'.", heat_map(recalls, recalls, ".2f", "split")
    counts = pd.DataFrame(confusion(truth, probabilities.argmax(axis=1), len(classes)), classes, classes)
    caption = f"Test confusions of '{chosen.name}', added over splits. Colour is the share of the true class."
    yield "confusion", caption, confusion_map(counts)

    curves = []
    for index, name in enumerate(classes):
        if 0 < (truth == index).sum() < len(truth):
            false_rate, true_rate, _ = roc_curve(truth == index, probabilities[:, index])
            curves.append((name, float(np.trapezoid(true_rate, false_rate)), false_rate, true_rate))
    figure = class_curves(curves, "AUC", "false positive rate", "true positive rate")
    yield "roc", f"ROC of '{chosen.name}', each class against the rest.", figure


def _accuracy_loss(summary: Summary) -> Figure:
    results = summary.results
    varied = factors(results).iloc[summary.shown]
    rows, series = summary.table["arm"].iloc[summary.shown], pd.Series("", index=varied.index)
    last = next((key for key in reversed(varied.columns) if key != "aug"), None)
    if len(varied.columns) > 1 and varied[last].nunique() <= MOST_SERIES:
        rows, series = varied.drop(columns=last).agg(", ".join, axis=1), f"{last}=" + varied[last]
    row_numbers, names = pd.factorize(rows)
    series_names = series.unique()
    figure = Figure((6.5 + width_for(list(names)), 1.5 + len(names) * (0.17 + 0.08 * len(series_names))))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, metric in zip(panels, ("accuracy", "loss"), strict=True):
        values = pd.DataFrame(results.metric(f"test_{metric}")[summary.shown])
        for number, name in enumerate(series_names):
            members = (series == name).to_numpy()
            heights = row_numbers[members] + (number + 0.5) / len(series_names) * 0.7 - 0.35
            shown = values[members]
            axes.errorbar(shown.mean(axis=1), heights, xerr=shown.sem(axis=1).fillna(0), fmt="o", ms=4, label=name)
        axes.set_xlabel(f"test {metric}")
        axes.locator_params("x", nbins=5)
        name_rows(axes, list(names))
    if len(series_names) > 1:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure
