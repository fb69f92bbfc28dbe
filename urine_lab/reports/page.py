"""A study's page."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from urine_lab.reports import sentences
from urine_lab.reports.cautions import cautions
from urine_lab.reports.galleries import confident_mistakes, detector_galleries
from urine_lab.reports.html import data_uri, readable, render
from urine_lab.reports.plotting import Picture
from urine_lab.reports.provenance import environment, origin_sentence, study_settings
from urine_lab.reports.summary import Summary
from urine_lab.reports.tabulate import best_trials, grid_columns, readable_arms, readable_effects
from urine_lab.runs.records import History, Study, sheet_file

_GALLERIES: dict[str, tuple[str, Callable[..., Any]]] = {
    "crop": ("mistakes", confident_mistakes),
    "photo": ("photos", detector_galleries),
}


def _embedded(pictures: list[Picture]) -> dict[str, tuple[str, str]]:
    return {name: (caption, data_uri(svg.encode(), "svg+xml")) for name, caption, svg in pictures}


def section(summary: Summary, tables: dict[str, pd.DataFrame], pictures: list[Picture]) -> dict[str, Any]:
    results, chosen = summary.results, summary.chosen
    sheet = sheet_file(results.folder, results.number)
    gallery, pictures_for = _GALLERIES[results.comparison.unit]
    by_class = tables["per_class"]
    shown = {"metrics": tables["metrics"].iloc[summary.shown], "classes": tables["classes"]}
    if "grid" in tables and len(summary.shown) == len(results.arms):
        shown["grid"] = tables["grid"]
    if "sites" in tables:
        shown["sites"] = tables["sites"]
    if "candidates" in tables:
        shown["candidates"] = tables["candidates"].query("arm == @chosen.name").drop(columns="arm")
    if "learning_curve" in tables:
        shown["learning_curve"] = (
            tables["learning_curve"].drop(columns="curve").round({"groups": 0}).astype({"groups": int})
        )
    if len(levels := pd.DataFrame({arm.name: arm.levels for arm in results.arms if arm.levels})):
        shown["design"] = levels.map(lambda used: "●" if used is True else "").rename_axis("").reset_index()
    return {
        "summary": summary,
        "origin": origin_sentence(results.comparison, results.all_records),
        "settings": pd.DataFrame(study_settings(results.comparison).items(), columns=["setting", "value"]),
        "environment": {name: " and ".join(values) for name, values in environment(results.all_records).items()},
        "headline": sentences.headline(summary),
        "findings": sentences.findings(summary),
        "context": sentences.context(summary),
        "cautions": cautions(summary),
        "effects": readable_effects(summary.effects),
        "arms": readable_arms(summary.table.iloc[summary.shown]),
        "grid_columns": grid_columns(results),
        "tables": {name: readable(table) for name, table in shown.items()},
        "per_class": readable(by_class[by_class["arm"] == chosen.name].drop(columns="arm")),
        "figures": _embedded(pictures),
        "sheet": data_uri(sheet.read_bytes(), "png") if sheet.exists() else None,
        gallery: pictures_for(results, chosen),
    }


def search_section(history: History, pictures: list[Picture]) -> dict[str, Any]:
    return {"history": history, "trials": best_trials(history), "figures": _embedded(pictures)}


def study_page(
    study: Study, sections: list[dict[str, Any] | None], search: dict[str, Any] | None, status: list[str]
) -> str:
    parts = zip(study.comparisons, sections, strict=True)
    return render("study.html.j2", study=study, parts=parts, search=search, status=status)
