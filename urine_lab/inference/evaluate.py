"""Scoring a frozen model on other labelled data."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from urine_lab.data.loading import load_table
from urine_lab.data.source import Source
from urine_lab.data.table import Table
from urine_lab.errors import UserError, counted, some
from urine_lab.inference.model import Model
from urine_lab.inference.pages import cautions_of, evaluation_page
from urine_lab.inference.verdicts import CropVerdicts, PhotoVerdicts
from urine_lab.reports.statistics import over_resamples
from urine_lab.storage import claim_output, digest, write_text
from urine_lab.tables import write_csv


@dataclass(frozen=True)
class Evaluation:
    metrics: pd.DataFrame  # for all the data, then for each site
    per_class: pd.DataFrame
    specimens: pd.DataFrame
    confusion: pd.DataFrame
    level: str  # what the intervals resample
    notes: list[str]
    cautions: list[str]


def evaluate(
    model: Model | str | Path,
    data: str | Path,
    out: str | Path,
    *,
    metadata: str | Path | None = None,
    group_pattern: str | None = None,
    unmatched_group: str | None = None,
    independent: bool = False,
    labels: Mapping[str, str | None] | None = None,
    points: Mapping[str, str] | None = None,
    pixel_size: float | None = None,
    other_patients: bool = False,
) -> Evaluation:
    """Write the tables and `report.html` into `out`. docs/prediction.md has the options."""
    out, model = Path(out), model if isinstance(model, Model) else Model(model)
    settings = {"group_pattern": group_pattern, "independent": independent, "labels": labels, "points": points}
    source = Source.custom(
        root=str(data), metadata=metadata and str(metadata), unmatched_group=unmatched_group, **settings
    )
    claim_output(out, "metrics.csv")
    with tempfile.TemporaryDirectory() as cache:
        table = load_table(source, out, Path(cache))
    if pixel_size:
        table.images["pixel_size"] = table.images["pixel_size"].fillna(pixel_size)

    notes: list[str] = list(table.notes)
    table = _in_the_models_terms(_unseen(table, model, notes, other_patients), model, notes)
    verdicts = (PhotoVerdicts if model.detects else CropVerdicts)(model, table, source)
    photos, classes = verdicts.photos, model.classes

    def with_intervals(where: np.ndarray) -> tuple[dict[str, object], pd.DataFrame]:
        """The overall figures of these photos, and those of each class."""
        groups = photos["group"][where].nunique()
        figures, by_class, resampled = verdicts.score(where)
        means = np.ma.masked_invalid(resampled).mean(axis=1).filled(np.nan)
        spans = [_interval(row, groups) for row in (means, *resampled.T)]
        (first, value), *others = figures.items()
        overall = {"images": int(where.sum()), "groups": groups, first: value, "low": spans[0][0], "high": spans[0][1]}
        by_class = by_class.set_axis(pd.Index(classes, name="class"))
        by_class.insert(1, "high", [high for _, high in spans[1:]])
        by_class.insert(1, "low", [low for low, _ in spans[1:]])
        return overall | dict(others), by_class

    everything, per_class = with_intervals(np.ones(len(photos), dtype=bool))
    sites = sorted(photos["site"].unique()) if photos["site"].nunique() > 1 else []
    by_site = [{"site": site or "(none)"} | with_intervals((photos["site"] == site).to_numpy())[0] for site in sites]
    result = Evaluation(
        metrics=pd.DataFrame([{"site": "(all)"} | everything, *by_site]),
        per_class=per_class.reset_index(),
        specimens=verdicts.by_specimen(),
        confusion=verdicts.confusion(),
        level=table.level,
        notes=notes,
        cautions=cautions_of(model, photos["pixel_size"]),
    )
    for name in ("metrics", "per_class", "specimens", "confusion"):
        write_csv(getattr(result, name), out / f"{name}.csv")
    write_csv(verdicts.predictions(), out / "predictions.csv")
    write_text(out / "report.html", evaluation_page(result, str(data)))
    return result


def _interval(resampled: np.ndarray, groups: int) -> tuple[float, float]:
    """Resamples that lack the class are passed over."""
    if np.isnan(resampled[0]):
        return np.nan, np.nan
    return over_resamples(resampled[~np.isnan(resampled)], groups).interval()


def _unseen(table: Table, model: Model, notes: list[str], other_patients: bool) -> Table:
    """Without any group that has an image, or an id, which the model was trained on."""
    images, manifests = table.images, [bundle.manifest for bundle in model.bundles]
    same_pixels = images["digest"].isin([name for manifest in manifests for name in manifest.trained_images])
    known = [name for manifest in manifests for name in manifest.trained_groups]
    same_id = images[["group", "own_id"]].map(digest).isin(known).any(axis=1)
    # Where each photo is its own group, its id is only a file name.
    by_id = same_id & (not other_patients and table.level != "photo")
    seen = images["group"].isin(images["group"][same_pixels | by_id])
    if seen.any():
        groups = images["group"][seen].unique()
        notes.append(
            f"Left out {counted(seen.sum(), 'image')} of {counted(len(groups), table.level)} that the model was "
            f"trained on ({some(groups)}): {same_pixels.sum()} of them are training images themselves."
        )
    if seen.all():
        hint = "" if same_pixels.any() else " If these are other patients with the same ids, add --other-patients."
        raise UserError(f"Nothing in {table.root} is left to score. {notes[-1]}{hint}")
    return replace(table, images=images[~seen], objects=table.objects[table.objects["image"].isin(images.index[~seen])])


def _in_the_models_terms(table: Table, model: Model, notes: list[str]) -> Table:
    """With the labels as the model spells and reports them. Those that it never saw are ignored."""
    known = {fine.casefold(): name for bundle in model.bundles for fine, name in bundle.manifest.scored_as.items()}
    known = {key: name for key, name in known.items() if name in model.classes}
    objects = table.objects.copy()
    labels = objects["label"].str.casefold().map(known | {name.casefold(): name for name in model.classes})
    strange = objects["label"][labels.isna() & (objects["role"] != "ignore")].value_counts().sort_index()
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
