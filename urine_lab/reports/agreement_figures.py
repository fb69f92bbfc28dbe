"""The two plots of a method comparison."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from urine_lab.reports.plotting import ACCENT, INK


def agreement_figure(agreement: pd.DataFrame, pairs: pd.DataFrame) -> Figure:
    """A row for each class of `agreement`."""
    figure = Figure((8.4, 0.2 + 3.4 * len(agreement)))
    panels = figure.subplots(len(agreement), 2, squeeze=False, width_ratios=[4, 5])
    for (regression, differences), row in zip(panels, agreement.to_dict("records"), strict=True):
        own = pairs[pairs["label"] == row["label"]]
        _regression(regression, own, row)
        _bland_altman(differences, own, row)
    return figure


def _regression(axes: Axes, pairs: pd.DataFrame, row: dict[Any, Any]) -> None:
    top = pairs[["manual", "predicted"]].to_numpy().max() or 1
    ends = np.array([-0.03, 1.05]) * top
    axes.plot(ends, ends, ":", color="grey", linewidth=1)
    axes.plot(ends, row["intercept"] + row["slope"] * ends, "-", color=ACCENT, linewidth=1.2)
    axes.scatter(pairs["manual"], pairs["predicted"], s=16, color=INK, alpha=0.6, linewidths=0)
    axes.set(xlim=ends, ylim=ends, xlabel=f"manual, {row['unit']}", ylabel=f"predicted, {row['unit']}")
    axes.set_title(f"{row['label']}: Passing-Bablok", size=9)


def _bland_altman(axes: Axes, pairs: pd.DataFrame, row: dict[Any, Any]) -> None:
    axes.axhline(0, linestyle=":", color="grey", linewidth=1)
    for name in (name for name in ("bias", "lower_limit", "upper_limit") if np.isfinite(row[name])):
        axes.axhline(row[name], linestyle="-" if name == "bias" else "--", color=ACCENT, linewidth=1.2)
        if np.isfinite(row[f"{name}_low"]):
            axes.axhspan(row[f"{name}_low"], row[f"{name}_high"], color=ACCENT, alpha=0.1, linewidth=0)
    means = (pairs["manual"] + pairs["predicted"]) / 2
    axes.scatter(means, pairs["difference"], s=16, color=INK, alpha=0.6, linewidths=0)
    axes.set(xlabel=f"mean of the two, {row['unit']}", ylabel="predicted minus manual")
    axes.set_title(f"{row['label']}: Bland-Altman", size=9)
