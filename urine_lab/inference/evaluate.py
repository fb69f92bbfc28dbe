"""Scoring a frozen model on other labelled data."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import named_as_flags
from urine_lab.core.outputs import Output
from urine_lab.core.storage import write_text
from urine_lab.core.tables import write_csv
from urine_lab.data.file_index import comparable
from urine_lab.data.groups import PHOTO
from urine_lab.data.loading import load_table
from urine_lab.data.source import Source
from urine_lab.data.table import Table
from urine_lab.inference.evaluation import CropOutcomes, Outcomes, PhotoOutcomes
from urine_lab.inference.model import Model
from urine_lab.inference.provenance import Provenance
from urine_lab.reports.html import MOST_ROWS, readable, render
from urine_lab.reports.statistics import over_resamples


@dataclass(frozen=True)
class Evaluation:
    metrics: pd.DataFrame  # for all the data, then for each site
    per_class: pd.DataFrame
    per_site: pd.DataFrame  # each class at each site; empty with one site
    specimens: pd.DataFrame
    confusion: pd.DataFrame
    predictions: pd.DataFrame
    level: str  # what the intervals resample
    notes: list[str]
    cautions: list[str]
    inputs: list[str]  # the layout, files and columns that were used and ignored


@named_as_flags()
def evaluate(
    model: Model | str | Path,
    data: str | Path,
    out: str | Path | None = None,
    *,
    metadata: str | Path | None = None,
    pixel_size: float | None = None,
    resize: float | None = None,
    other_patients: bool = False,
    trust_code: bool = False,
    **data_options: Any,
) -> Evaluation:
    """Write the tables and `report.html` into `out`, if it is given. docs/prediction.md has the options."""
    output = Output(Path(out), "evaluate") if out else None
    model = model if isinstance(model, Model) else Model(model, trust_code=trust_code)
    source = Source.custom(root=str(data), metadata=metadata and str(metadata), pixel_size=pixel_size, **data_options)
    table, notes = unseen_table(model, source, other_patients)
    outcomes = (PhotoOutcomes if model.detects else CropOutcomes)(model, table, source, resize)
    photos = outcomes.photos

    everything, per_class = _with_intervals(outcomes, np.ones(len(photos), dtype=bool))
    by_site, per_site = _by_site(outcomes, notes) if photos["site"].nunique() > 1 else ([], pd.DataFrame())
    result = Evaluation(
        metrics=pd.DataFrame([{"site": "(all)"} | everything, *by_site]),
        per_class=per_class.reset_index(),
        per_site=per_site,
        specimens=outcomes.by_specimen(),
        confusion=outcomes.confusion(),
        predictions=outcomes.predictions(),
        level=table.level,
        notes=notes,
        cautions=[*model.cautions(photos["pixel_size"]), *(note for note in outcomes.notes if note.kind)],
        inputs=[note for note in (*table.notes, *outcomes.notes) if not note.kind],
    )
    if not output:
        return result
    with output.writing() as folder:
        for name in ("metrics", "per_class", "specimens", "confusion", *(["per_site"] if by_site else [])):
            write_csv(getattr(result, name), folder / f"{name}.csv")
        write_csv(result.predictions, folder / "predictions.csv")
        write_text(folder / "report.html", _page(result, outcomes, str(data), Provenance.of(model.bundles)))
    return result


def unseen_table(model: Model, source: Source, other_patients: bool) -> tuple[Table, list[str]]:
    """The data that the model was not trained on, with its classes, and what was left out or doubted."""
    _refuse_unknown_targets(source, model)
    with tempfile.TemporaryDirectory() as cache:
        table = load_table(source, Path(cache), Path(cache), for_model=model.bundle.depths)
    notes: list[str] = [note for note in table.notes if note.kind]
    return _in_the_models_terms(_unseen(table, model, notes, other_patients), model, notes), notes


def _page(result: Evaluation, outcomes: Outcomes, data: str, provenance: Provenance) -> str:
    names = ("metrics", "per_class", "per_site", "confusion", "specimens")
    tables = {name: readable(getattr(result, name).head(MOST_ROWS)) for name in names}
    return render(
        "evaluation.html.j2", result=result, data=data, provenance=provenance, tables=tables, shown=outcomes.galleries()
    )


def _with_intervals(
    outcomes: Outcomes, where: np.ndarray, averaged: np.ndarray | None = None
) -> tuple[dict[str, object], pd.DataFrame]:
    """The overall figures of these photos, as means over some classes or all, and the figures of each class."""
    averaged = np.ones(len(outcomes.classes), dtype=bool) if averaged is None else averaged
    groups = outcomes.photos["group"][where].nunique()
    figures, by_class, resampled = outcomes.score(where, averaged)
    means = np.ma.masked_invalid(np.where(averaged, resampled, np.nan)).mean(axis=1).filled(np.nan)
    spans = [_interval(row, groups) for row in (means, *resampled.T)]
    (first, value), *others = figures.items()
    overall = {"images": int(where.sum()), "groups": groups, first: value, "low": spans[0][0], "high": spans[0][1]}
    by_class = by_class.set_axis(outcomes.classes.rename("class"))
    by_class.insert(1, "high", [high for _, high in spans[1:]])
    by_class.insert(1, "low", [low for low, _ in spans[1:]])
    return overall | dict(others) | {"classes": int(((by_class["support"] > 0) & averaged).sum())}, by_class


def _by_site(outcomes: Outcomes, notes: list[str]) -> tuple[list[dict[str, object]], pd.DataFrame]:
    """Means over different classes cannot be compared, so each site's is over those that every site has."""
    sites = outcomes.photos["site"].replace("", "(none)")
    present = pd.crosstab(sites[outcomes.truths["photo"]].array, outcomes.truths["label"].array) > 0
    shared = present.all().reindex(range(len(outcomes.classes)), fill_value=False).to_numpy()
    if not present.all(axis=None):
        listed = some(outcomes.classes[shared], 30) or "none"
        notes.append(
            f"Each site's means cover only the classes that every site has ({listed}), "
            "so that sites can be compared. per_site.csv has every class."
        )
    scored = {site: _with_intervals(outcomes, (sites == site).to_numpy(), shared) for site in sorted(sites.unique())}
    per_site = pd.concat({site: by_class for site, (_, by_class) in scored.items()}, names=["site"]).reset_index()
    return [{"site": site} | overall for site, (overall, _) in scored.items()], per_site


def _interval(resampled: np.ndarray, groups: int) -> tuple[float, float]:
    """Resamples that lack the class are passed over."""
    if np.isnan(resampled[0]):
        return np.nan, np.nan
    return over_resamples(resampled[~np.isnan(resampled)], groups).interval()


def _unseen(table: Table, model: Model, notes: list[str], other_patients: bool) -> Table:
    """Without any group that has an image, or an id, which the model was trained on."""
    images = table.images
    same_pixels = images["digest"].isin(model.trained_images)
    by_id = pd.Series(False, images.index)
    # Where each photo is its own group, its id is only a file name.
    for bundle in model.bundles if not other_patients and table.level != PHOTO else []:
        for column in ("group", "own_id"):
            if (known := bundle.knows_ids(images[column])) is None:
                raise UserError(
                    f"{bundle.folder} holds no patient ids, so the patients that the model was trained on cannot be "
                    "left out. Give the folder of its study instead. If these are other patients, add "
                    "--other-patients."
                )
            by_id |= known
    seen = images["group"].isin(images["group"][same_pixels | by_id])
    if seen.any():
        groups = images["group"][seen].unique()
        notes.append(
            f"Left out {counted(seen.sum(), 'image')} of {counted(len(groups), table.group_noun)} that the model was "
            f"trained on ({some(groups)}): {same_pixels.sum()} of them are training images themselves."
        )
    if seen.all():
        hint = "" if same_pixels.any() else " If these are other patients with the same ids, add --other-patients."
        raise UserError(f"Nothing in {table.root} is left to score. {notes[-1]}{hint}")
    return replace(table, images=images[~seen], objects=table.objects[table.objects["image"].isin(images.index[~seen])])


def _known_labels(model: Model) -> dict[str, str]:
    """The class that the model reports for each label that it knows."""
    known = {comparable(fine): name for bundle in model.bundles for fine, name in bundle.manifest.scored_as.items()}
    return {key: name for key, name in known.items() if name in model.classes} | {
        comparable(name): name for name in model.classes
    }


def _refuse_unknown_targets(source: Source, model: Model) -> None:
    """A mistyped class would go unscored, which lifts the mean if it is a hard one."""
    if own := [label for label in source.negatives if comparable(label) in _known_labels(model)]:
        raise UserError(
            f"--negatives {own[0]}: that is one of the model's classes. If your label means something else, rename "
            f"it first, as in --labels {own[0]}=other --negatives other"
        )
    negatives = set(map(comparable, source.negatives))
    for flag, mapping in (("--labels", source.labels), ("--points", source.points)):
        for theirs, ours in (mapping or {}).items():
            if ours and comparable(ours) not in {*_known_labels(model), *negatives}:
                raise UserError(
                    f"{flag} {theirs}={ours}: the model has no class '{ours}'. Its classes are "
                    f"{some(model.classes, 30)}. To ignore the objects, write --labels {theirs}="
                )


def _in_the_models_terms(table: Table, model: Model, notes: list[str]) -> Table:
    """With the labels as the model spells and reports them. Those that it never saw are ignored."""
    objects = table.objects.copy()
    labels = objects["label"].map(comparable).map(_known_labels(model))
    strange = objects["label"][labels.isna() & objects["role"].isin(["object", "point"])].value_counts().sort_index()
    objects["label"], objects["role"] = (
        labels.fillna(objects["label"]),
        objects["role"].mask(labels.isna() & (objects["role"] == "object"), "ignore"),
    )
    if len(strange):
        listed = some((f"{count} {label}" for label, count in strange.items()), 30)
        notes.append(f"The model never saw these classes, which are not scored: {listed}.")
    if not (objects["role"] == "object").any():
        raise UserError(
            f"{table.root} has no object of the model's classes ({some(model.classes, 30)}). Map its labels "
            f"({some(strange.index, 30)}) with --labels THEIRS=OURS."
        )
    return replace(table, objects=objects)
