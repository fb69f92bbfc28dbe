"""Fitting a detector's thresholds anew, on a few labelled photos from where it will be used."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.options import named_as_flags
from urine_lab.core.storage import atomic, digest
from urine_lab.data.source import Source
from urine_lab.inference.evaluate import unseen_table
from urine_lab.inference.evaluation import PhotoOutcomes
from urine_lab.inference.model import Model
from urine_lab.metrics.detection import ENOUGH_FOR_A_THRESHOLD
from urine_lab.runs.bundle import copy_for_sharing, ids_of, save_ids
from urine_lab.runs.records import MANIFEST_FILE
from urine_lab.runs.validated import Validated


@dataclass(frozen=True)
class Calibration:
    thresholds: pd.DataFrame  # a row for each class, with its figures on these photos before and after
    cautions: list[str]
    inputs: list[str]


@named_as_flags()
def calibrate(
    model: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    metadata: str | Path | None = None,
    resize: float | None = None,
    other_patients: bool = False,
    trust_code: bool = False,
    **data_options: Any,
) -> Calibration:
    """Write a copy of the detector with new thresholds into `out`. The options are those of `evaluate`."""
    detector, out = Model(model, trust_code=trust_code), Path(out)
    if not detector.detects:
        raise UserError(f"{model} is a classifier, which has no thresholds. Give a detector.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} is not empty. Give a new folder for --out.")
    source = Source.custom(root=str(data), metadata=metadata and str(metadata), **data_options)
    table, cautions = unseen_table(detector, source, other_patients)
    outcomes = PhotoOutcomes(detector, table, source, resize)
    found, classes, bundle = outcomes.all, outcomes.classes, detector.bundle
    if found.support.sum() < ENOUGH_FOR_A_THRESHOLD:
        raise UserError(
            f"{data} has {counted(found.support.sum(), 'labelled particle')} that the model was not trained on, but "
            f"fitting thresholds needs at least {ENOUGH_FOR_A_THRESHOLD}. Label more photos."
        )
    if not (found.partners[0] >= 0).any():
        raise UserError(f"The model finds none of the particles in {data}, at any threshold. Train it on such photos.")

    earlier = np.array([bundle.manifest.thresholds[name] for name in classes])
    thresholds = np.where(found.support > 0, found.best_thresholds(), earlier)
    before, after = (found.per_class(own).set_axis(classes.rename("class")) for own in (earlier, thresholds))
    for few, effect in (
        ((found.support > 0) & (found.support < ENOUGH_FOR_A_THRESHOLD), "get the threshold of all classes together"),
        (found.support == 0, "keep their threshold, and get no grades"),
    ):
        if few.any():
            cautions.append(f"These classes have too few boxes here, and so {effect}: {some(classes[few], 30)}.")

    with atomic(out.absolute()) as scratch:
        manifest = copy_for_sharing(bundle.folder, scratch / "model")
        manifest.thresholds = dict(zip(classes, thresholds.tolist(), strict=True))
        manifest.trusted_score = found.trusted_score(thresholds)
        manifest.validated = {
            str(name): Validated(recall=row["recall"], precision=row["precision"], support=row["support"])
            for name, row in after[after["support"] > 0].iterrows()
        }
        manifest.trained_images = sorted({*manifest.trained_images, *table.images["digest"]})
        manifest.started_from, manifest.run_id = manifest.run_id, digest(manifest.run_id, manifest.thresholds)
        manifest.write(scratch / "model" / MANIFEST_FILE)
        if (inherited := ids_of(bundle.folder, bundle.manifest)) is not None:
            save_ids(scratch / "model", manifest, sorted({*table.images["group"], *table.images["own_id"], *inherited}))
    if resize:
        cautions.append(f"These thresholds hold for --resize {resize:g}. Give that to predict and evaluate too.")

    compared = {
        f"{figure}_{when}": own[figure]
        for figure in ("threshold", "recall", "precision")
        for when, own in (("before", before), ("after", after))
    }
    notes = [*table.notes, *outcomes.notes]
    return Calibration(
        pd.DataFrame({"boxes": after["support"], **compared}).reset_index(),
        cautions=[*cautions, *(note for note in outcomes.notes if note.kind)],
        inputs=[note for note in notes if not note.kind],
    )
