"""A study's page."""

from typing import Any

import pandas as pd

from urine_lab.records import History, Study, sheet_file
from urine_lab.reports.crop_results import CropResults
from urine_lab.reports.galleries import best_and_worst, confident_mistakes
from urine_lab.reports.html import data_uri, readable, render
from urine_lab.reports.photo_results import PhotoResults
from urine_lab.reports.plotting import Picture
from urine_lab.reports.summary import Summary
from urine_lab.reports.tabulate import best_trials, readable_arms


def _embedded(pictures: list[Picture]) -> dict[str, tuple[str, str]]:
    return {name: (caption, data_uri(svg.encode(), "svg+xml")) for name, caption, svg in pictures}


def section(summary: Summary, tables: dict[str, pd.DataFrame], pictures: list[Picture]) -> dict[str, Any]:
    results, winner = summary.results, summary.winner
    sheet = sheet_file(results.folder, results.number)
    by_class = tables["per_class"]
    shown = {"metrics": tables["metrics"].iloc[summary.shown], "classes": tables["classes"]}
    if "grid" in tables and len(summary.shown) == len(results.arms):
        shown["grid"] = tables["grid"]
    return {
        "summary": summary,
        "arms": readable_arms(summary.table.iloc[summary.shown]),
        "tables": {name: readable(table) for name, table in shown.items()},
        "per_class": readable(by_class[by_class["arm"] == winner.name].drop(columns="arm")),
        "figures": _embedded(pictures),
        "sheet": data_uri(sheet.read_bytes(), "png") if sheet.exists() else None,
        "mistakes": confident_mistakes(results, winner) if isinstance(results, CropResults) else None,
        "photos": best_and_worst(results, winner) if isinstance(results, PhotoResults) else None,
    }


def search_section(history: History, pictures: list[Picture]) -> dict[str, Any]:
    return {"history": history, "trials": best_trials(history), "figures": _embedded(pictures)}


def study_page(
    study: Study, sections: list[dict[str, Any] | None], search: dict[str, Any] | None, status: list[str]
) -> str:
    parts = zip(study.comparisons, sections, strict=True)
    return render("study.html.j2", study=study, parts=parts, search=search, status=status)
