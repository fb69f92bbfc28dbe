"""A summary in words."""

import numpy as np
import pandas as pd

from urine_lab.core.errors import counted, some
from urine_lab.reports.differences import NEGLIGIBLE
from urine_lab.reports.provenance import budget_span
from urine_lab.reports.results import Results
from urine_lab.reports.statistics import Estimate
from urine_lab.reports.summary import Summary
from urine_lab.runs.records import Arm

MOST_NAMED = 12


def signed(value: float) -> str:
    return f"{value:+z.3f}"


def spell(estimate: Estimate) -> str:
    low, high = estimate.interval()
    interval = "one test group allows no interval" if np.isnan(low) else f"95% CI {low:.3f} to {high:.3f}"
    return f"{estimate.value:.3f} ({interval})"


def spell_change(value: float, low: float, high: float) -> str:
    return signed(value) if np.isnan(low) else f"{signed(value)} (95% CI {signed(low)} to {signed(high)})"


def headline(summary: Summary) -> str:
    """The one figure to quote."""
    comparison, score = summary.results.comparison, spell(summary.headline)
    if comparison.leaky:
        return f"Test {summary.metric} on a leaky split: {score}. Expect less on new specimens."
    if np.isnan(summary.headline.error):
        return f"Test {summary.metric}: {score}. To test more groups, add -m split=kfold or more specimens."
    how = "; the arm was chosen on validation data" if len(summary.rivals) > 1 else ""
    if comparison.winner:
        how = "; no trial of the search saw these test groups"
    elif summary.results.record(summary.chosen, summary.results.splits[0]).candidates:
        how = "; the model was chosen without the test data"
    return f"Expected {summary.metric} on new specimens: {score}. Report this figure{how}."


def findings(summary: Summary) -> list[str]:
    """What the test data shows of the operations, or else of the arms, and where that holds."""
    results, effects = summary.results, summary.effects
    lines = _of_operations(summary) if len(effects) else []
    if not len(effects) or (len(effects) < len(summary.differences) and not results.arms[0].screen):
        lines += _of_arms(summary)
    lines += _of_the_winner(summary) + _of_recommendations(summary) + of_learning_curves(summary)
    if summary.differences and (budget := _budget(results)):
        lines.append(f"This holds for runs of {budget}. Longer or shorter training may change it.")
    return lines


def _of_operations(summary: Summary) -> list[str]:
    effects, lines = summary.effects.sort_values("effect", key=np.abs, ascending=False), []
    several = effects["baseline"].nunique() > 1
    for verdict, title in (
        ("helps", "Helps"),
        ("hurts", "Hurts"),
        ("negligible", "Negligible"),
        ("unclear", "Unclear"),
    ):
        named = [
            f"{row['operation']}"
            + (f" in '{row['baseline']}'" if several else "")
            + f" ({signed(row['effect'])}{', judged by the Brier score' if row['evidence'] == 'brier' else ''})"
            for row in effects[effects["verdict"] == verdict].to_dict("records")
        ]
        if named:
            lines.append(f"{title}: {some(named, MOST_NAMED)}.")
    if len(unclear := effects.dropna(subset="needed")):
        largest = unclear.iloc[0]
        lines.append(
            f"{settling(largest)} might settle whether {largest['operation']} helps. It has the largest unclear effect."
        )
    return [f"The change in {summary.metric} from using each operation:", *lines]


def _of_arms(summary: Summary) -> list[str]:
    table = summary.table.iloc[summary.rivals].dropna(subset="difference")
    table = table.sort_values("difference", key=np.abs, ascending=False)
    found, lines = table[table["verdict"].isin(["helps", "hurts"])], []
    for row in found.head(3).to_dict("records"):
        by = ", judged by the Brier score" if row["evidence"] == "brier" else ""
        change = spell_change(row["difference"], row["difference_low"], row["difference_high"])
        lines.append(
            f"'{row['arm']}' is {'better' if row['verdict'] == 'helps' else 'worse'} than '{row['against']}'{by}. "
            f"Its {summary.metric} differs by {change}."
        )
    if len(found) > 3:
        lines.append(f"The table of arms shows {counted(len(found) - 3, 'more clear difference')} from a baseline.")
    if len(same := table["arm"][table["verdict"] == "negligible"]):
        lines.append(f"Within {NEGLIGIBLE} of the baseline's {summary.metric}: {some(same, 3)}.")
    if len(unclear := table[table["verdict"] == "unclear"]):
        needs = f" {settling(first)} might settle it." if pd.notna((first := unclear.iloc[0])["needed"]) else ""
        change = spell_change(first["difference"], first["difference_low"], first["difference_high"])
        others = f" It is also unclear for {counted(len(unclear) - 1, 'other arm')}." if len(unclear) > 1 else ""
        lines.append(
            f"The difference of '{first['arm']}' from '{first['against']}' is unclear: {change}.{needs}{others}"
        )
    return lines


def _of_the_winner(summary: Summary) -> list[str]:
    comparison, chosen = summary.results.comparison, summary.chosen
    if comparison.winner != chosen.name:
        return []
    if len(comparison.arms) == 1:
        return ["No trial beat the default settings on the folds, so the default is the winner."]
    settings = (
        f"{key}={f'{value:.3g}' if isinstance(value, float) else 'null' if value is None else value}"
        for key, value in chosen.values.items()
    )
    return [f"The settings of the {chosen.name}: {' '.join(settings)}"]


def settling(row: pd.Series) -> str:
    return f"About {row['needed']:,.0f} {row['settled_by']} in all"


def _used(arm: Arm) -> str:
    return ", ".join(name for name, on in arm.levels.items() if on) or "none of the operations"


def _of_recommendations(summary: Summary) -> list[str]:
    scores, lines = summary.table.set_index("arm"), []
    for arm in summary.results.arms:
        if arm.role == "recommended":
            lines.append(f"The combination that validation recommends ('{arm.name}') uses {_used(arm)}.")
        elif arm.role == "by_split":
            row = scores.loc[[arm.name]].iloc[0]
            change = spell_change(row["difference"], row["difference_low"], row["difference_high"])
            lines.append(
                "When it is chosen anew on each split's validation data, the recommended combination scores "
                f"{row['test']:.3f} on test data. That differs from '{row['against']}' by {change}."
            )
    return lines


def of_learning_curves(summary: Summary) -> list[str]:
    curves, lines = summary.learning_curve, []
    for name, points in curves.groupby("curve", sort=False) if len(curves) else ():
        before, last = points.iloc[-2], points.iloc[-1]
        if pd.isna(last.get("gain")):
            continue  # too few groups for these shares to differ
        meaning = "so it is unclear whether more labelled specimens would help"
        if last["gain_low"] > 0:
            meaning = "so the curve is still rising, and more labelled specimens are likely to help"
        elif last["gain_high"] < NEGLIGIBLE:
            meaning = "so the curve is flat, and more specimens of the same kind are unlikely to help"
        whose = f" of '{name}'" if curves["curve"].nunique() > 1 else ""
        lines.append(
            f"From {before['groups']:.0f} to {last['groups']:.0f} training groups, the {summary.metric}{whose} changes "
            f"by {spell_change(last['gain'], last['gain_low'], last['gain_high'])}, {meaning}."
        )
    return lines[:MOST_NAMED]


def _budget(results: Results) -> str | None:
    steps, batch = (budget_span(results.all_records, name) for name in ("steps", "batch_size"))
    return f"{steps} steps with batches of {batch}" if steps else None


def context(summary: Summary) -> list[str]:
    """The choice, and the figures that put the headline in proportion."""
    results, chosen, lines = summary.results, summary.chosen, []
    if len(summary.rivals) > 1 and not results.comparison.winner:
        uses = f", which uses {_used(chosen)}" if chosen.levels and not chosen.role else ""
        lines.append(f"Validation favours '{chosen.name}'{uses}.")
        if set(summary.within_splits) != {results.arms.index(chosen)} and len(results.splits) > 1:
            own = summary.table.set_index("arm")["test"][chosen.name]
            lines[-1] += (
                f" Its own test score, {own:.3f}, is optimistic: its test groups helped to choose it in other splits."
            )
    if results.seeds > 1:
        lines.append(f"Each arm's figures are means over its {results.seeds} seeds.")
    if len(summary.shown) < len(results.arms):
        lines.append(f"Shown are the {len(summary.shown)} arms that do best on validation; tables/arms.csv has all.")
    if summary.background:
        rim = f"The background's colour alone scores {spell(summary.background[0])}"
        lines.append(f"{rim}; always predicting the commonest class scores {blind_score(results):.3f}.")
    return lines


def tested_labels(results: Results) -> pd.Series:
    return results.rows["scored"][results.held_out("test").any(axis=0)]


def blind_score(results: Results) -> float:
    shares = tested_labels(results).value_counts(normalize=True)
    return shares.max() if results.comparison.metric == "accuracy" else 1 / len(shares)
