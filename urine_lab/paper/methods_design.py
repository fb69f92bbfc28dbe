"""The methods text on what was compared or searched, and how one arm was chosen."""

from typing import Any

import pandas as pd

from urine_lab.core.errors import counted
from urine_lab.paper.document import Block, to_do
from urine_lab.paper.names import call, listed, paragraph, percent, quoted, readable_name, term, times
from urine_lab.paper.section import Section, kind_of
from urine_lab.reports.provenance import arm_settings, as_text, seeds_of
from urine_lab.runs.records import Arm, History, read_record

MOST_VALUES = 5


def design(section: Section) -> list[Block]:
    results, comparison, history = section.results, section.comparison, section.report.history
    seeds = seeds_of(comparison)
    runs = paragraph(
        len(results.arms) > 1
        and f"The study compared {len(results.arms)} arms (combinations of settings) on the same data. "
        f"{_arms_table(section)} shows how they differ.",
        f"{'Each arm' if len(results.arms) > 1 else 'The model'} was trained "
        + times(section.results.seeds)
        + (f" on each of the {len(results.splits)} splits" if len(results.splits) > 1 else "")
        + (
            f", with the seed{'s' if len(seeds) > 1 else ''} {listed(seeds)}."
            if seeds
            else "; the seed is not recorded."
        ),
        len(seeds) > 1 and "Its scores are means over the seeds.",
        (results.arms, results.splits) != (comparison.arms, comparison.splits)
        and f"Not all runs had finished: the results cover {len(results.arms)} of the {len(comparison.arms)} planned "
        f"arms and {len(results.splits)} of the {len(comparison.splits)} planned splits.",
        len(section.summary.learning_curve)
        and "For a learning curve, some arms were trained on a share of the training groups. Only the arms with the "
        "largest share could be chosen.",
    )
    paragraphs = [_search(section, history) if history else "", runs, _screen(section), _selection(section)]
    return [text for text in paragraphs if text]


def _arms_table(section: Section) -> str:
    arms, described = section.summary.shown_arms, section.described
    rows = [(readable_name(arm.name), _changes(arm, described[kind_of(arm)], len(described) > 1)) for arm in arms]
    caption = paragraph(
        "How each arm differs from the one that the text describes. Settings have their names in Urine Lab.",
        len(arms) < len(section.results.arms) and f"Only the {len(arms)} arms of the results are listed.",
    )
    return section.methods_table("design", caption, pd.DataFrame(rows, columns=["Arm", "Difference"]))


def _changes(arm: Arm, described: Arm, name_it: bool) -> str:
    if arm is described:
        used = arm.config.get("aug", {}).get("use")
        return "As described" + (f", with {listed(map(readable_name, used))}" if used else "")
    if arm.role == "by_split":
        return "In each split, the factors that its validation data favour"
    own, usual = arm_settings(arm), arm_settings(described)
    used, usually = own.get("aug.use", []), usual.get("aug.use", [])
    changes = [
        f"{word} {listed(map(readable_name, names))}"
        for word, names in (
            ("with", [name for name in used if name not in usually]),
            ("without", [name for name in usually if name not in used]),
        )
        if names
    ]

    def differs(key: str) -> bool:
        if key in usual:
            return own[key] != usual[key]
        if own[key] is None:  # in place of a whole part
            return any(other.startswith(f"{key}.") for other in usual)
        # The table of operations has the parameters of those that only this arm uses.
        return not key.startswith("aug.operations.")

    changes += [f"{key}={as_text(value)}" for key, value in own.items() if key != "aug.use" and differs(key)]
    dropped = (key for key in usual.keys() - own.keys() if key.startswith("callbacks."))
    changes += sorted({f"without the callback {key.split('.')[1]}" for key in dropped})
    against = f"From {quoted(described.name)}: " if name_it else ""
    return against + ("; ".join(changes) or "the same settings")


def _screen(section: Section) -> str:
    arms = section.comparison.arms
    if not (members := [arm for arm in arms if arm.screen and arm.screen == arms[0].screen and not arm.role]):
        return ""
    return paragraph(
        f"The screen of {counted(len(members[0].levels), 'factor')} followed a Plackett-Burman design "
        f"{section.cite('plackett_burman')} of {len(members)} arms, in which each factor was used in half of the arms.",
        "A factor's effect is the mean score of the arms that used it, minus that of the others.",
        any(arm.role for arm in section.results.arms)
        and "Two further arms used the factors that lowered the Brier score on validation data. One made this choice "
        "on all splits together, so it was neither tested against the baseline nor counted in the main result. The "
        "other made it within each split.",
    )


def _search(section: Section, history: History) -> str:
    settings, statuses = section.report.study.search, [trial.status for trial in history.trials]
    caption = "The settings that the search varied."
    table = section.methods_table("search_space", caption, _space(history, section.summary.chosen))
    ended = listed(f"{statuses.count(own)} {word}" for own, word in _ENDINGS.items() if own in statuses)
    method = f"The records do not name the sampler and the pruner. {to_do('name them')}"
    if settings:
        prunes = settings["pruner"] and len(history.objectives) == 1
        method = paragraph(
            f"The sampler was {call(settings['sampler'])}, with the seed {settings['seed']}.",
            f"The pruner was {call(settings['pruner'])}." if prunes else "No pruner was used.",
            prunes
            and settings["short_run"]
            and section.results.all_records[0].identity.get("budget")
            and f"It first judged each trial by a run with {percent(settings['short_run'])} of the steps.",
        )
    return paragraph(
        f"Settings were searched with Optuna {section.cite('optuna')} in {counted(len(statuses), 'trial')}, of which "
        f"{ended} ({table}). The first trial had the default settings.",
        method,
        f"A trial's score was its mean {term(history.objectives[0].removeprefix('val_'))} in a grouped "
        f"{history.folds}-fold cross-validation. No trial saw the test groups.",
        len(history.objectives) > 1 and "The time per image was a second objective.",
        "The settings of the best-scoring trial and the default settings were then trained again and tested."
        if len(section.comparison.arms) > 1
        else "No trial scored higher than the default settings, which were then trained again and tested.",
    )


_ENDINGS = {"finished": "finished", "pruned": "ended by pruning", "failed": "failed"}


def _space(history: History, winner: Arm) -> pd.DataFrame:
    default = next((trial.params for trial in history.trials if trial.number == 0), {})

    def spell(value: Any) -> str:
        return f"{value:.3g}" if isinstance(value, float) else as_text(value)

    def tried(key: str) -> str:
        values = [trial.params[key] for trial in history.trials if key in trial.params]
        numbers = all(isinstance(value, int | float) for value in values)
        texts = list(dict.fromkeys(map(spell, sorted(values) if numbers else values)))
        text = f"{texts[0]} to {texts[-1]}" if numbers and len(texts) > MOST_VALUES else ", ".join(texts)
        if key in history.ranges:
            low, high = history.ranges[key]
            text = f"{text}, from the range {low:g} to {high:g}"
        return text + (" (log scale)" if key in history.logarithmic else "")

    best = default | winner.values if winner.name != "default" else default
    keys = dict.fromkeys(key for trial in history.trials for key in trial.params)
    rows = [(key, tried(key), spell(default.get(key)), spell(best.get(key))) for key in keys]
    return pd.DataFrame(rows, columns=["Setting", "Values tried", "Default", "Best trial"])


def _selection(section: Section) -> str:
    summary, report, chosen = section.summary, section.report, section.summary.chosen
    chooses = len(summary.rivals) > 1 and not section.comparison.winner
    several = len(section.results.splits) > 1
    ties = "the higher mAP50-95" if section.detects else "the lower loss"
    retrained = summary is report.summaries[0] and read_record(report.folder / "refit") and report.saved_arm()
    kept_out = " except the test partition" if section.config("split").get("kind") in ("official", "held_out") else ""
    return paragraph(
        chooses
        and f"{'Within each split, the' if several else 'The'} arm with the best validation {section.metric} was "
        f"chosen; ties went to {ties}. The main result is the test score of this choice.",
        chooses
        and chosen.role == "recommended"
        and "Since the recommended combination was best on validation overall, the choice was limited to the arm that "
        "makes this recommendation within each split.",
        chooses
        and several
        and f"Results for single classes are those of the arm with the best validation {section.metric} over all "
        f"splits, {quoted(chosen.name)}. They are optimistic, since one split's test groups are another's validation "
        "groups.",
        retrained
        and f"The final model was trained with the settings of {quoted(retrained)} on all the data{kept_out}. None of "
        "the scores reported here was measured on that model.",
    )
