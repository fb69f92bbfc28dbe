"""`urine-lab compare`: what differs between studies, and their scores side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from urine_lab.core.errors import UserError
from urine_lab.core.outputs import Output
from urine_lab.core.storage import write_text
from urine_lab.core.tables import write_csv
from urine_lab.core.terminal import print_table, say
from urine_lab.paper.pairing import CHOSEN, differences_table
from urine_lab.paper.studies import Named, cautions_of, open_studies
from urine_lab.reports.html import render
from urine_lab.reports.provenance import as_text, budget_span, code_digests, environment, study_settings
from urine_lab.reports.sentences import signed, spell_change
from urine_lab.reports.tabulate import span, verdict_cells

MOST_PRINTED = 40
_OUTCOMES = {
    "helps": "It is better",
    "hurts": "It is worse",
    "negligible": "The difference is negligible",
    "unclear": "Which is better is unclear",
    "identical": "They are the same runs",
}


def compare(folders: Sequence[Path], out: Path | None) -> None:
    output, studies = Output(out, "compare") if out else None, open_studies(folders)
    if len(studies) < 2:
        raise UserError(f"{folders[0]} alone has nothing to be compared with. Give two or more studies' folders.")
    scores, differences, settings = scores_table(studies), differences_table(studies), settings_table(studies)
    shown = {
        "scores": _readable_scores(scores),
        "differences": _readable_differences(differences),
        "settings": settings,
    }
    findings, warnings = _findings(differences), cautions_of(studies)

    if len(settings):
        say("What differs:", "bold")
        print_table(settings, list(settings), MOST_PRINTED)
    else:
        say("Their data, settings and code are the same.")
    say("\nScores:", "bold")
    print_table(shown["scores"][scores["arm"] == CHOSEN].drop(columns="arm"), ["study", "metric", "data"])
    for warning in warnings:
        say(warning, "yellow")
    say("\n".join(["", *findings]))
    if not output:
        say("Nothing was written. --out DIR gives tables and a page, with each arm.")
        return
    with output.writing() as scratch:
        for name, table in {"scores": scores, "differences": differences, "settings": settings}.items():
            write_csv(table, scratch / f"{name}.csv")
        page = render(
            "compare.html.j2", names=[own.name for own in studies], findings=findings, cautions=warnings, **shown
        )
        write_text(scratch / "report.html", page)
    say(f"Report: {output.folder / 'report.html'}")


def scores_table(studies: list[Named]) -> pd.DataFrame:
    """Each study's headline, and then its arms if it has several."""
    rows = []
    for name, _, summary in studies:
        results = summary.results
        arms = summary.table[["arm", "test", "low", "high"]].to_numpy().tolist() if len(results.arms) > 1 else []
        for arm, test, low, high in [(CHOSEN, summary.headline.value, *summary.headline.interval()), *arms]:
            score = {"metric": results.comparison.metric, "test": test, "low": low, "high": high}
            rows.append(
                {"study": name, "arm": arm} | score | {"splits": len(results.splits)} | results.comparison.marks()
            )
    return pd.DataFrame(rows)


def _facts(study: Named) -> dict[tuple[str, str], str]:
    results = study.summary.results
    comparison, records = results.comparison, results.all_records
    data = {"name": comparison.dataset, "digest": comparison.data_digest, f"{comparison.unit}s": len(results.rows)}
    data |= {"groups": results.rows["group"].nunique(), "classes": comparison.classes, "split by": comparison.level}
    search = study.report.study.search or {}
    if comparison.winner:  # a search's headline is its winner's alone
        comparison = comparison.model_copy(update={"arms": [study.summary.chosen]})
    settings = study_settings(comparison) | {f"search.{key}": own for key, own in search.items()}
    kinds: dict[str, Mapping[str, object]] = {
        "data": data,
        "settings": settings | {"steps of a run": budget_span(records, "steps")},
        "code": {f"{module} (digest)": code for module, code in code_digests(records).items()},
        "environment": {name: " | ".join(values) for name, values in environment(records).items()},
    }
    return {
        (kind, name): as_text(own) for kind, facts in kinds.items() for name, own in facts.items() if own is not None
    }


def settings_table(studies: list[Named]) -> pd.DataFrame:
    """The facts in which the studies differ. A cell is empty where a setting is null, or is not recorded."""
    facts = list(map(_facts, studies))
    kinds = list(dict.fromkeys(kind for own in facts for kind, _ in own))
    keys = sorted({key for own in facts for key in own}, key=lambda key: (kinds.index(key[0]), key[1]))
    rows = []
    for key in keys:
        # aug.use already says which studies lack an operation.
        values = {own.get(key, "") for own in facts if key in own or not key[1].startswith("aug.operations.")}
        if len(values) > 1:
            rows.append((*key, *(own.get(key, "") for own in facts)))
    # A study may be called like one of the first two columns.
    names = [f"{own.name} (study)" if own.name in ("kind", "setting") else own.name for own in studies]
    return pd.DataFrame(rows, columns=["kind", "setting", *names])


def _readable_scores(scores: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {name: str(row[name]) for name in ("study", "arm", "metric")}
        | {"test": f"{row['test']:.3f}", "95% CI": span(row["low"], row["high"], "{:.3f}".format)}
        | {
            "splits": str(row["splits"]),
            "data": ("SYNTHETIC" if row["synthetic"] else row["dataset"]) + (", LEAKY" if row["leaky"] else ""),
        }
        for row in scores.to_dict("records")
    )


def _readable_differences(differences: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"study": row["study"], "arm": row["arm"], "difference": signed(row["difference"])}
        | {"95% CI": span(row["low"], row["high"]), "paired": "yes" if row["paired"] else "no"}
        | (verdict_cells(row) if row["paired"] else {"p (Holm)": "", "verdict": ""})
        for row in differences.dropna(subset="difference").to_dict("records")
    )


def _findings(differences: pd.DataFrame) -> list[str]:
    lines = []
    for row in differences[differences["arm"] == CHOSEN].to_dict("records"):
        which = f"'{row['study']}' against '{row['against']}'"
        if pd.isna(row["difference"]):
            lines.append(f"{which}: not compared, since {row['basis']}.")
            continue
        change = f"{which}: {spell_change(row['difference'], row['low'], row['high'])}"
        if row["paired"]:
            by = ", judged by the Brier score" if row["evidence"] == "brier" else ""
            scores = f"There it scores {row['paired_test']:.3f} against {row['paired_against']:.3f}."
            lines.append(f"{change}, paired on {row['basis']}. {scores} {_OUTCOMES[row['verdict']]}{by}.")
        else:
            lines.append(
                f"{change}, unpaired, since {row['basis']}. "
                "The test data may cause the difference, so there is no verdict."
            )
    return lines
