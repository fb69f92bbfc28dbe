"""Tables and figures in the form of Nagai et al. (2022) and Yildirim et al. (2023)."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from urine_lab.core.storage import digest
from urine_lab.metrics.classification import weighted_accuracy
from urine_lab.paper.document import SavedFigure, to_do
from urine_lab.paper.figure_files import save_figure
from urine_lab.paper.names import listed, paragraph, readable_name, term
from urine_lab.paper.results import for_print
from urine_lab.paper.section import Section
from urine_lab.reports import crop_figures, photo_figures
from urine_lab.reports.crop_results import CropResults
from urine_lab.reports.effects import only_change
from urine_lab.reports.photo_results import PhotoResults
from urine_lab.reports.plotting import confusion_map, footer_of, width_for
from urine_lab.reports.provenance import arm_settings, as_text
from urine_lab.runs.records import Arm, Record

MOST_MATRICES = 36  # six networks with six classifiers
OPTIMISTIC = "This run was picked by its test score, so its results are optimistic."


def reproductions(section: Section) -> str:
    results, sentences = section.results, [_each_model(section)]
    if isinstance(results, CropResults):
        best = _best_run(section)
        sentences.append(_best_split(section, results, *best) if best else "")
        sentences.append(_prevalence(section, best[1] if best else None) if section.comparison.prevalence else "")
    return paragraph(*sentences)


def _best_run(section: Section) -> tuple[int, Record] | None:
    """The crystal paper's "best trial": the highest test score, and then the lowest loss."""
    results, metric = section.results, f"test_{section.comparison.metric}"
    runs = [(split, own) for split in results.splits for own in results.records_of(section.summary.chosen, [split])]
    best = max(runs, key=lambda run: (run[1].metrics[metric] or 0, -(run[1].metrics["test_loss"] or 0)))
    return best if len(results.splits) > 1 and not results.tested_sites else None


def _best_split(section: Section, results: CropResults, split: int, best: Record) -> str:
    chosen, classes = section.summary.chosen, section.comparison.classes
    rows = [
        {"metric": term(name.removeprefix("test_")), f"best run (split {split})": value}
        | {"mean of all runs": results.metric(name)[results.arms.index(chosen)].mean()}
        for name, value in section.comparison.metrics_of(best).items()
        if name.startswith("test_")
    ]
    whose = f"the best run of '{chosen.name}' (split {split})"
    cells = for_print(pd.DataFrame(rows).astype({f"best run (split {split})": float}))
    positions, chances = results.tested_by(best.id, split)
    tested = results.truth[positions], chances, classes
    mentions = [
        section.table("best_split", f"Test metrics of {whose}. {OPTIMISTIC}", cells),
        section.figure(
            "best_split_confusion",
            f"Confusion matrix of {whose}. {crop_figures.CONFUSION_KEY} {OPTIMISTIC}",
            crop_figures.confusion_figure(*tested),
        ),
        section.figure("best_split_roc", f"ROC curves of {whose}. {OPTIMISTIC}", crop_figures.roc_figure(*tested)),
    ]
    gap = to_do("keep the best run only if you compare with work that reports its best run")
    return f"As in earlier work {section.cite('nagai')}, {listed(mentions)} show the best run alone. {OPTIMISTIC} {gap}"


def _prevalence(section: Section, best: Record | None) -> str:
    prevalence, chosen = section.comparison.prevalence or {}, section.summary.chosen
    by_run = pd.DataFrame([own.per_class["test"]["recall"] for own in section.results.records_of(chosen)], dtype=float)
    recalls = {"": by_run.mean()} | (
        {" (best run)": pd.Series(best.per_class["test"]["recall"], dtype=float)} if best else {}
    )
    weights = pd.Series(prevalence)
    table = pd.DataFrame({"class": weights.index, "prevalence": weights.map("{:g}".format)})
    total: dict[str, object] = {"class": "All, weighted", "prevalence": f"{weights.sum():g}"}
    for suffix, recall in recalls.items():
        table[f"recall{suffix}"], table[f"prevalence times recall{suffix}"] = recall, weights * recall
        accuracy = weighted_accuracy({name: None if pd.isna(own) else own for name, own in recall.items()}, prevalence)  # type: ignore[misc]
        total[f"recall{suffix}"] = float("nan") if accuracy is None else accuracy
        total[f"prevalence times recall{suffix}"] = float("nan") if accuracy is None else accuracy * weights.sum()
    caption = paragraph(
        f"The test recall of '{chosen.name}', weighted by each class's prevalence. Recall is the mean over the runs "
        "that tested the class. The last row's recall is the prevalence-weighted accuracy.",
        best and "The best run was picked by its test score, so its results are optimistic.",
    )
    cells = for_print(pd.DataFrame([*table.to_dict("records"), total]))
    return f"{section.table('prevalence', caption, cells)} weights the classes by their prevalence."


def _each_model(section: Section) -> str:
    """A confusion matrix for each distinct model, from its best arm on validation data."""
    results, summary = section.results, section.summary
    best: dict[str, int] = {}
    for index in summary.table["val"].iloc[summary.rivals].sort_values(ascending=False, kind="stable").index:
        best.setdefault(digest(results.arms[index].config.get("model")), index)
    if len(best) < 2:
        return ""
    mentions = []
    for index in sorted(list(best.values())[:MOST_MATRICES]):
        arm = results.arms[index]
        if isinstance(results, PhotoResults):
            figure, key = confusion_map(results.confusion(arm)), photo_figures.CONFUSION_KEY
        else:
            assert isinstance(results, CropResults)
            positions, chances = results.test_predictions(arm)
            figure = crop_figures.confusion_figure(results.truth[positions], chances, section.comparison.classes)
            key = crop_figures.CONFUSION_KEY
        caption = f"Confusion matrix of '{arm.name}', summed over the test partitions. {key}"
        mentions.append(section.figure(f"confusion_arm{index + 1}", caption, figure))
    which = f"the {MOST_MATRICES} best models on validation data" if len(best) > MOST_MATRICES else "each model"
    return paragraph(
        f"{listed(mentions)} give the confusion matrix of {which}.",
        len(best) < len(summary.rivals) and "Of arms with equal model settings, the best on validation data is shown.",
    )


class _Point(NamedTuple):
    section: Section
    arm: Arm
    row: str


def _points(section: Section) -> Iterator[tuple[str, _Point]]:
    """Each arm that leaves out one operation or uses only one, and its baseline."""
    by_name = {arm.name: arm for arm in section.results.arms}
    for arm in section.results.arms:
        baseline = by_name.get(arm.reference)
        if baseline and not arm.levels and not arm.role and (operation := only_change(arm, baseline)):
            used, before = (own.config["aug"]["use"] for own in (arm, baseline))
            if operation not in used or not before:
                kind = "excluded" if before else "alone"
                yield kind, _Point(section, baseline, "baseline")
                yield kind, _Point(section, arm, readable_name(operation))


def exclude_one_and_only_one(sections: list[Section]) -> Iterator[str]:
    """The crystal paper's Figure 1, for each data set on which both studies were made."""
    found: dict[str, dict[str, dict[tuple[int, str], _Point]]] = {}
    for section in sections:
        comparison = section.comparison
        data = digest(comparison.data_digest, comparison.metric, comparison.protocol)
        for kind, point in _points(section):
            found.setdefault(data, {}).setdefault(kind, {}).setdefault((section.number, point.arm.name), point)
    for number, kinds in enumerate((own for own in found.values() if len(own) == 2), 1):
        alone, excluded = (list(kinds[kind].values()) for kind in ("alone", "excluded"))
        first, name = alone[0].section, "exclude_one_only_one" + (f"-{number}" if number > 1 else "")
        size = save_figure(
            _both(alone, excluded), footer_of(first.comparison), first.document.folder / "figures" / name
        )
        caption = paragraph(
            "Test scores with each operation alone (left, where the baseline uses none) and with each one excluded "
            f"(right, where the baseline uses all). {crop_figures.STANDARD_ERRORS}",
            *dict.fromkeys(point.section.marks for point in (*alone, *excluded)),
        )
        mention = first.document.add_figure(SavedFigure(name, caption, *size))
        yield f"{mention} compares using each operation alone with leaving it out."


def _both(alone: list[_Point], excluded: list[_Point]) -> Figure:
    section, rows = alone[0].section, list(dict.fromkeys(point.row for point in (*excluded, *alone)))
    # Whatever else differs between the arms, such as the size of the pool, tells the series apart.
    settings = pd.DataFrame(
        [{key: as_text(value) for key, value in arm_settings(point.arm).items()} for point in (*alone, *excluded)]
    )
    varied = settings.loc[:, settings.nunique() > 1].drop(columns="aug.use")
    labels = [", ".join(f"{key}={value}" for key, value in own.dropna().items()) for _, own in varied.iterrows()]
    series = list(dict.fromkeys(labels))

    figure = Figure((6.5 + width_for(rows), 2 * (1 + len(rows) * (0.14 + 0.06 * len(series)))))
    panels = figure.subplots(2, 2, sharey=True, sharex="row")
    for row, metric in zip(panels, (section.comparison.metric, "map" if section.detects else "loss"), strict=True):
        for axes, points, own in zip(row, (alone, excluded), (labels[: len(alone)], labels[len(alone) :]), strict=True):
            scores = [p.section.results.metric(f"test_{metric}")[p.section.results.arms.index(p.arm)] for p in points]
            places = pd.Categorical([point.row for point in points], rows)
            crop_figures.means_with_errors(axes, pd.DataFrame(scores), places, pd.Categorical(own, series))
            axes.set_xlabel(f"test {term(metric)}")
    panels[0, 0].set_title("Only this operation")
    panels[0, 1].set_title("All but this operation")
    if len(series) > 1:
        figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure
