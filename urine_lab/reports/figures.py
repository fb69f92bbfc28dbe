"""The report's figures, as SVG."""

import io
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from sklearn.metrics import roc_curve

from urine_lab.metrics.classification import confusion
from urine_lab.reports.statistics import ALPHA
from urine_lab.reports.summary import Summary
from urine_lab.reports.tabulate import factors, recall_by_split

INK, ACCENT = "#1f5f8b", "#c8442c"
MOST_CELLS_WITH_NUMBERS = 900
_STYLE = {
    "text.parse_math": False,  # a class may have a $ in its name
    "svg.fonttype": "none",
    "svg.hashsalt": "urine-lab",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * matplotlib.rcParams["axes.prop_cycle"],
}


class Picture(NamedTuple):
    name: str
    caption: str
    svg: str


def draw_figures(summary: Summary) -> list[Picture]:
    comparison = summary.results.comparison
    marks = ["SYNTHETIC DATA"] * comparison.synthetic + ["LEAKY"] * comparison.leaky
    footer = ", ".join([comparison.dataset, *marks, f"split by {comparison.level}"])
    pictures = []
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # text stays text in the SVG, and the viewer has the font
        for name, caption, figure in _figures(summary):
            figure.supxlabel(footer, x=0.99, ha="right", fontsize=7, color="grey")
            svg = io.StringIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
            pictures.append(Picture(name, caption, svg.getvalue()))
    return pictures


def _figures(summary: Summary) -> Iterator[tuple[str, str, Figure]]:
    results, winner = summary.results, summary.winner
    if len(results.arms) > 1:
        yield "differences", "Paired test differences with 95% intervals; red where detected.", _differences(summary)
        caption = "Test accuracy and loss, ± one standard error over splits as in the crystal paper. Splits overlap, "
        yield "accuracy_loss", caption + "so these bars are narrower than honest intervals.", _accuracy_loss(summary)

    positions, probabilities = results.test_predictions(winner)
    truth, classes = results.truth[positions], results.comparison.classes
    recalls = recall_by_split(summary)
    yield "recall", f"Test recall by class and split, for '{winner.name}'.", _heat_map(recalls, recalls, ".2f", "split")
    counts = pd.DataFrame(confusion(truth, probabilities.argmax(axis=1), len(classes)), classes, classes)
    shares = counts.div(counts.sum(axis=1), axis=0)
    caption = f"Test confusions of '{winner.name}', added over splits. Colour is the share of the true class."
    yield "confusion", caption, _heat_map(shares, counts.where(counts > 0), ".0f", "predicted")
    yield "roc", f"ROC of '{winner.name}', each class against the rest.", _roc(truth, probabilities, classes)
    if results.record(winner, results.splits[0]).curves:
        yield "learning", "Learning curves, averaged over splits.", _learning(summary)


def _name_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)


def _width_for(names: list[str]) -> float:
    return 0.075 * max(map(len, names))


def _differences(summary: Summary) -> Figure:
    table = summary.table.dropna(subset="difference")
    names = list(table["arm"])
    figure = Figure((6 + _width_for(names), 1.2 + 0.25 * len(table)))
    axes = figure.subplots()
    colours = np.where(table["p_holm"] < ALPHA, ACCENT, INK).tolist()
    axes.hlines(range(len(table)), table["difference_low"], table["difference_high"], colours)
    axes.scatter(table["difference"], range(len(table)), c=colours, zorder=3)
    axes.axvline(0, color="black", linewidth=0.8)
    against = f"'{table['against'].iloc[0]}'" if table["against"].nunique() == 1 else "each arm's baseline"
    axes.set_xlabel(f"difference in {summary.metric} from {against}")
    _name_rows(axes, names)
    return figure


def _accuracy_loss(summary: Summary) -> Figure:
    results = summary.results
    varied = factors(results)
    rows, series = summary.table["arm"], pd.Series("", index=summary.table.index)
    if len(varied.columns) > 1:
        last = [key for key in varied if key != "aug"][-1]
        rows, series = varied.drop(columns=last).agg(", ".join, axis=1), f"{last}=" + varied[last]
    row_numbers, names = pd.factorize(rows)
    series_names = series.unique()
    figure = Figure((6.5 + _width_for(list(names)), 1.5 + len(names) * (0.17 + 0.08 * len(series_names))))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, metric in zip(panels, ("accuracy", "loss"), strict=True):
        values = pd.DataFrame(results.metric(f"test_{metric}"))
        for number, name in enumerate(series_names):
            members = (series == name).to_numpy()
            heights = row_numbers[members] + (number + 0.5) / len(series_names) * 0.7 - 0.35
            shown = values[members]
            axes.errorbar(shown.mean(axis=1), heights, xerr=shown.sem(axis=1).fillna(0), fmt="o", ms=4, label=name)
        axes.set_xlabel(f"test {metric}")
        _name_rows(axes, list(names))
    if len(series_names) > 1:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def _heat_map(shares: pd.DataFrame, numbers: pd.DataFrame, form: str, across: str) -> Figure:
    rows, columns = list(map(str, shares.index)), list(map(str, shares.columns))
    upright = max(map(len, columns)) > 3
    width = 1.2 + _width_for(rows) + 0.42 * len(columns)
    figure = Figure((max(width, 4), 1 + 0.28 * len(rows) + upright * _width_for(columns)))
    axes = figure.subplots()
    axes.pcolormesh(shares.to_numpy(), cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.3)
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=90 * upright)
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.invert_yaxis()
    axes.set(xlabel=across, ylabel="true class")
    if shares.size <= MOST_CELLS_WITH_NUMBERS:
        for (row, column), share in np.ndenumerate(shares.to_numpy()):
            number = numbers.to_numpy()[row, column]
            if np.isnan(share) or not np.isnan(number):
                text, colour = "n/a" if np.isnan(share) else f"{number:{form}}", "white" if share > 0.6 else "black"
                axes.text(
                    column + 0.5, row + 0.5, text, ha="center", va="center", size=7, color=colour, in_layout=False
                )
    return figure


def _roc(truth: np.ndarray, probabilities: np.ndarray, classes: list[str]) -> Figure:
    figure = Figure((5.5 + _width_for(classes), max(4.5, 0.6 + 0.17 * min(len(classes), 40))))
    axes = figure.subplots()
    for index, name in enumerate(classes):
        if 0 < (truth == index).sum() < len(truth):
            false_rate, true_rate, _ = roc_curve(truth == index, probabilities[:, index])
            axes.plot(false_rate, true_rate, linewidth=1, label=f"{np.trapezoid(true_rate, false_rate):.3f}  {name}")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    if axes.lines:
        figure.legend(loc="outside right upper", title="AUC", frameon=False, fontsize=7, ncols=1 + len(classes) // 41)
    return figure


def _learning(summary: Summary) -> Figure:
    results = summary.results
    names = [arm.name for arm in results.arms]
    figure = Figure((7.5 + _width_for(names), max(3, 0.6 + 0.16 * min(len(names), 40))))
    panels = figure.subplots(1, 3)
    for axes, name in zip(panels, ("train_loss", "val_loss", "val_accuracy"), strict=True):
        for arm in results.arms:
            curves = [results.record(arm, split).curves.get(name, []) for split in results.splits]
            # Splits can differ in length, so their curves are matched from the end.
            if length := min(map(len, curves)):
                axes.plot(*np.mean([curve[-length:] for curve in curves], axis=0).T, linewidth=1, label=arm.name)
        axes.set(xlabel="step", ylabel=name.replace("_", " "))
    if 1 < len(names) <= 40:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False, fontsize=7)
    return figure
