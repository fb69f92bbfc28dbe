"""A validation in words, and its page."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urine_lab.core.errors import counted
from urine_lab.core.storage import write_text
from urine_lab.reports.html import data_uri, render

_NAMES = {
    "bias": "Bias (predicted minus manual)",
    "lower_limit": "Lower limit of agreement",
    "upper_limit": "Upper limit of agreement",
    "slope": "Passing-Bablok slope",
    "intercept": "Passing-Bablok intercept",
    "spearman": "Spearman's rank correlation",
    "weighted_kappa": "Kappa, with linear weights",
    "same_grade": "Same grade",
    "within_one_grade": "Within one grade",
    "sensitivity": "Sensitivity, from {positive_from:g} {unit}",
    "specificity": "Specificity, under {positive_from:g} {unit}",
}


def _number(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{value:z.2f}"


def _interval(row: dict[Any, Any], name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return "" if np.isnan(low) else f"{_number(low)} to {_number(high)}"


def _spelt(row: dict[Any, Any], name: str) -> str:
    return _number(row[name]) + (f" ({interval})" if (interval := _interval(row, name)) else "")


def _is_graded(row: dict[Any, Any]) -> bool:
    return not np.isnan(row.get("positive_from", np.nan))


def findings(agreement: pd.DataFrame, pairs: pd.DataFrame) -> list[str]:
    lines = [f"Compared {counted(pairs['specimen'].nunique(), 'specimen')}. The brackets hold 95% CIs."]
    for row in agreement.to_dict("records"):
        line = (
            f"{row['label']}: bias {_spelt(row, 'bias')} {row['unit']}, slope {_spelt(row, 'slope')}, "
            f"rank correlation {_spelt(row, 'spearman')}"
        )
        lines.append(f"{line}, weighted kappa {_spelt(row, 'weighted_kappa')}." if _is_graded(row) else f"{line}.")
    return lines


def write_page(result: Any, folder: Path, source: str, footer: str) -> None:
    """With the plots of all classes as a file too."""
    from urine_lab.reports.agreement_figures import agreement_figure  # with Matplotlib, which is slow to import
    from urine_lab.reports.plotting import Drawn, pictures_of

    def figures() -> Iterator[Drawn]:
        for rows in (result.agreement, *(own for _, own in result.agreement.groupby("label"))):
            yield "", "", agreement_figure(rows, result.pairs)

    whole, *of_classes = pictures_of(figures(), footer)
    classes = [
        {
            "label": row["label"],
            "statistics": _statistics(row),
            "figure": data_uri(picture.svg.encode(), "svg+xml"),
            "grades": _grade_table(result.grade_agreement, row["label"]) if _is_graded(row) else None,
        }
        for row, picture in zip(result.agreement.to_dict("records"), of_classes, strict=True)
    ]
    write_text(folder / "agreement.svg", whole.svg)
    write_text(folder / "report.html", render("validation.html.j2", result=result, classes=classes, source=source))


def _statistics(row: dict[Any, Any]) -> pd.DataFrame:
    shown = list(_NAMES)[: None if _is_graded(row) else list(_NAMES).index("weighted_kappa")]
    lines = [(_NAMES[name].format(**row), _number(row[name]), _interval(row, name)) for name in shown]
    return pd.DataFrame(
        lines, columns=[f"{counted(row['specimens'], 'specimen')}, counts {row['unit']}", "Value", "95% CI"]
    )


def _grade_table(counts: pd.DataFrame, label: str) -> pd.DataFrame:
    own = counts[counts["label"] == label]
    names = own["manual_grade"].unique()
    table = pd.DataFrame(own["specimens"].to_numpy().reshape(len(names), -1), names, names)
    return table.rename_axis("manual \\ predicted").reset_index()
