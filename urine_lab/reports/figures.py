"""The figures of a comparison."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from urine_lab.reports.crop_figures import crop_figures
from urine_lab.reports.photo_figures import photo_figures
from urine_lab.reports.plotting import ACCENT, INK, Drawn, name_rows, width_for
from urine_lab.reports.statistics import ALPHA
from urine_lab.reports.summary import Summary

_FIGURES: dict[str, Callable[..., Iterator[Drawn]]] = {"crop": crop_figures, "photo": photo_figures}


def figures_of(summary: Summary) -> Iterator[Drawn]:
    results = summary.results
    if len(results.arms) > 1:
        yield "differences", "Paired test differences with 95% intervals; red where detected.", _differences(summary)
    yield from _FIGURES[results.comparison.unit](summary, results)
    if "train_loss" in results.record(summary.winner, results.splits[0]).curves:
        yield "learning", "Learning curves, averaged over splits.", _learning(summary)


def _differences(summary: Summary) -> Figure:
    table = summary.table.iloc[summary.shown].dropna(subset="difference")
    names = list(table["arm"])
    figure = Figure((6 + width_for(names), 1.2 + 0.25 * len(table)))
    axes = figure.subplots()
    colours = np.where(table["p_holm"] < ALPHA, ACCENT, INK).tolist()
    axes.hlines(range(len(table)), table["difference_low"], table["difference_high"], colours)
    axes.scatter(table["difference"], range(len(table)), c=colours, zorder=3)
    axes.axvline(0, color="black", linewidth=0.8)
    against = f"'{table['against'].iloc[0]}'" if table["against"].nunique() == 1 else "each arm's baseline"
    axes.set_xlabel(f"difference in {summary.metric} from {against}")
    name_rows(axes, names)
    return figure


def _learning(summary: Summary) -> Figure:
    results = summary.results
    names = [arm.name for arm in summary.shown_arms]
    figure = Figure((7.5 + width_for(names), max(3, 0.6 + 0.16 * min(len(names), 40))))
    panels = figure.subplots(1, 3)
    for axes, name in zip(panels, ("train_loss", results.second_curve, results.curve), strict=True):
        for arm in summary.shown_arms:
            curves = [results.record(arm, split).curves.get(name, []) for split in results.splits]
            # Splits can differ in length, and a run can stop early.
            if points := [(place, *point) for curve in curves for place, point in enumerate(curve)]:
                axes.plot(*pd.DataFrame(points).groupby(0).mean().to_numpy().T, linewidth=1, label=arm.name)
        axes.set(xlabel="step", ylabel=name.replace("_", " "))
    if 1 < len(names) <= 40:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False, fontsize=7)
    return figure
