"""The results text, with the report's tables and figures."""

from typing import Any

import numpy as np
import pandas as pd

from urine_lab.paper.document import Block
from urine_lab.paper.names import listed, paragraph, quoted, readable_name, term, title
from urine_lab.paper.section import Section
from urine_lab.reports.figures import figures_of
from urine_lab.reports.html import readable
from urine_lab.reports.search_figures import search_figures
from urine_lab.reports.sentences import MOST_NAMED, blind_score, of_learning_curves, signed, spell, spell_change
from urine_lab.reports.tabulate import best_trials, grid_columns, readable_arms, readable_effects, span, tables_of

_NAMES = ("arm", "against", "operation", "baseline", "class", "candidate", "aug")
_VERDICTS = (
    "p-values test the metric and the Brier score together, and are Holm-adjusted; CIs are not. (Brier) marks a "
    "verdict that rests on the Brier score."
)
MOST_TRIAL_COLUMNS = 10


def for_print(table: pd.DataFrame) -> pd.DataFrame:
    """Three decimals, readable names, and capitalised titles."""
    cells = readable(table)
    return cells.assign(**{name: cells[name].map(readable_name) for name in _NAMES if name in cells}).rename(
        columns=title
    )


def results(section: Section) -> list[Block]:
    summary, tables = section.summary, tables_of(section.summary)
    figures = {name: section.figure(name, caption, figure) for name, caption, figure in figures_of(summary)}

    def shown(table: str, *names: str) -> str:
        return listed([table, *(figures[name] for name in names if name in figures)])

    arms = section.table("arms", _arms_caption(section), for_print(readable_arms(summary.table.iloc[summary.shown])))
    blocks: list[Block] = [_headline(section, shown(arms, "differences", "accuracy_loss"))]
    if len(summary.effects):
        caption = f"The change in test {section.metric} and Brier score (lower is better) from using each operation."
        cells = for_print(readable_effects(summary.effects).drop(columns="to settle it"))
        where = shown(section.table("effects", f"{caption} {_VERDICTS}", cells), "effects")
        blocks.append(_verdicts(section, summary.effects.to_dict("records"), "operation", where))
    elif summary.differences:
        renamed = {"difference": "effect", "difference_low": "low", "difference_high": "high", "against": "baseline"}
        rows = summary.table.drop(columns=["low", "high"]).rename(columns=renamed).dropna(subset="effect")
        blocks.append(_verdicts(section, rows.to_dict("records"), "arm", arms))

    several_runs = len(section.results.records_of(summary.chosen)) > 1
    caption = f"All test metrics{', as means over the runs of each arm' if several_runs else ''}."
    metrics = section.table("metrics", caption, for_print(tables["metrics"].iloc[summary.shown]))
    by_class = tables["per_class"][tables["per_class"]["arm"] == summary.chosen.name].drop(columns="arm")
    how = "They are means over the runs." if section.detects else "The predictions of all runs are pooled."
    caption = paragraph(
        f"Test metrics of '{summary.chosen.name}' for each class.",
        several_runs and f"{how} n counts each particle whenever it was tested.",
        not section.detects and "Recall is sensitivity.",
    )
    classes = section.table("per_class", caption, for_print(by_class))
    by_class_in = shown(classes, "confusion", "recall", "roc", "precision_recall", "counts")
    return [
        *blocks,
        paragraph(
            f"{metrics} gives further metrics.",
            f"The results were also broken down by class ({by_class_in}).",
            "learning" in figures and f"{figures['learning']} shows the course of training.",
            "learning_curve" in tables
            and f"The learning curve is in {listed([_learning_curve(section), figures['learning_curve']])}.",
            *map(section.worded, of_learning_curves(summary)),
            *_further_tables(section, tables),
        ),
    ]


def _arms_caption(section: Section) -> str:
    summary = section.summary
    return paragraph(
        f"The validation and test {section.metric}, with the test score's 95% CI.",
        summary.table["against"].nunique() == 1
        and f"Paired differences are relative to '{summary.table['against'].dropna().iloc[0]}'.",
        summary.differences and _VERDICTS,
        len(set(summary.within_splits)) > 1
        and f"The main result, {summary.headline.value:.3f}, is not a row of this table, because the splits' "
        "validation data chose different arms.",
        len(summary.shown) < len(summary.table)
        and f"Of {len(summary.table)} arms, these are the baseline and the best on validation data.",
    )


def _headline(section: Section, where: str) -> str:
    summary = section.summary
    whose = "The"
    if section.comparison.winner:
        whose = "With the best settings of the search, the"
    elif len(summary.rivals) > 1:
        whose = "With the arm chosen on validation data, the"
    return paragraph(
        section.marks,
        f"{whose} test {section.metric} was {spell(summary.headline)}. For details, see {where}.",
        summary.background
        and f"The colour of the crops' rims alone gave {spell(summary.background[0])}, and always predicting the "
        f"commonest class would give {blind_score(section.results):.3f}.",
    )


def _verdicts(section: Section, rows: list[dict[Any, Any]], what: str, where: str) -> str:
    found = sorted((row for row in rows if row["verdict"] in ("helps", "hurts")), key=lambda row: -abs(row["effect"]))
    sentences = []
    for row in found[:MOST_NAMED]:
        helps = row["verdict"] == "helps"
        claim = f"Using {quoted(row[what])} {'helped' if helps else 'hurt'}"
        if what == "arm":
            claim = f"The arm {quoted(row['arm'])} was {'better' if helps else 'worse'} than {quoted(row['baseline'])}"
        elif len({own["baseline"] for own in rows}) > 1:
            claim += f" in {quoted(row['baseline'])}"
        by = ", as judged by the Brier score" if row["evidence"] == "brier" else ""
        change = spell_change(row["effect"], row["low"], row["high"])
        sentences.append(f"{claim}{by}; the {section.metric} changed by {change}.")
    verdicts = [row["verdict"] for row in rows]
    counts = {"significant": len(found)} | {name: verdicts.count(name) for name in ("negligible", "unclear")}
    if len(rows) == 1:
        (row,), (verdict,) = rows, (name for name, count in counts.items() if count)
        change = "" if found else f": {spell_change(row['effect'], row['low'], row['high'])}"
        return paragraph(f"The paired difference in {where} was {verdict}{change}.", *sentences)
    tally = listed(f"{count} {'was' if count == 1 else 'were'} {name}" for name, count in counts.items() if count)
    if only := next((name for name, count in counts.items() if count == len(rows)), None):
        tally = f"{'both' if len(rows) == 2 else 'all'} were {only}"
    return paragraph(f"Of the {len(rows)} paired comparisons, {tally} ({where}).", *sentences)


def _learning_curve(section: Section) -> str:
    rows = [
        {"arm": row["arm"], "training groups": f"{row['groups']:.0f}", "test": row["test"]}
        | {"95% CI": span(row["low"], row["high"], "{:.3f}".format)}
        | (
            {"gain": signed(row["gain"]), "CI of gain": span(row["gain_low"], row["gain_high"])}
            if not np.isnan(row.get("gain", np.nan))
            else {"gain": "", "CI of gain": ""}
        )
        for row in section.summary.learning_curve.to_dict("records")
    ]
    caption = f"The test {section.metric} by the size of the training set. Gains are over the next smaller set."
    return section.table("learning_curve", caption, for_print(pd.DataFrame(rows)))


def _further_tables(section: Section, tables: dict[str, pd.DataFrame]) -> list[str]:
    summary, history, sentences = section.summary, section.report.history, []
    if "grid" in tables and tables["grid"].shape[0] > 1 and len(summary.shown) == len(summary.table):
        caption = f"The test {section.metric}, with a column for each value of {grid_columns(section.results)}."
        sentences.append(f"{section.table('grid', caption, readable(tables['grid']))} crosses the swept settings.")
    if "sites" in tables:
        caption = f"The test {section.metric} at each site, of a model that was trained and chosen without that site."
        sentences.append(f"{section.table('sites', caption, for_print(tables['sites']))} gives each site's score.")
    if "candidates" in tables and len(tried := tables["candidates"].query("arm == @summary.chosen.name")):
        caption = (
            "The candidates' cross-validated scores in each split. The kept ones were averaged. A candidate with fewer "
            "folds was dropped early, and its scores cannot be compared with those over all folds."
        )
        cells = tried.drop(columns="arm").assign(kept=tried["kept"].map({True: "yes", False: "no"}))
        sentences.append(f"{section.table('candidates', caption, for_print(cells))} lists the candidates.")
    if history:
        trials = best_trials(history).drop(columns="seconds")
        trials = trials if len(trials.columns) <= MOST_TRIAL_COLUMNS else trials.filter(regex="^(trial|val_|ms_per)")
        cells = trials.rename(
            columns=lambda name: title(name) if name.startswith(("val_", "trial", "ms_per")) else name
        )
        caption = (
            f"The best trials by their mean {term(history.objectives[0])} over {history.folds} folds, and the default. "
            "The best of many scores is optimistic."
        )
        mentions = [section.table("trials", caption, cells), *(section.figure(*own) for own in search_figures(history))]
        sentences.append(f"The search is shown in {listed(mentions)}.")
    return sentences
