"""What the background process does with a model."""

from functools import partial

import pandas as pd

from urine_lab.core.errors import UserError
from urine_lab.core.storage import digest
from urine_lab.data.depth import Depths
from urine_lab.inference.inputs import Inputs
from urine_lab.inference.looking import Looking, Seen
from urine_lab.inference.optics import Optics, check_resize, survey
from urine_lab.inference.provenance import Provenance
from urine_lab.review.background import opened
from urine_lab.review.options import ModelSpec
from urine_lab.review.state import KnownModel


def describe(spec: ModelSpec, resize: float | None, pixel_sizes: pd.Series) -> KnownModel:
    if not (model := opened(spec)).detects:
        raise UserError(
            f"{spec.folder} classifies crops, and `review` shows whole photos. Give a detector for --model. To have "
            "this model classify the detector's boxes, give it as --classifier."
        )
    check_resize(model.bundle, resize)
    provenance, validated = Provenance.of(model.bundles), model.validated()
    return KnownModel(
        key=digest([own.run_id for own in provenance.predicted_by], model.bundle.manifest.thresholds, spec.relabel),
        name=", then ".join(map(str, provenance.predicted_by)),
        folder=spec.folder,
        classifier=spec.classifier,
        relabel=spec.relabel,
        resize=resize,
        classes=model.classes,
        validated=None if validated is None else {name: own for name, *own in validated.dropna().itertuples()},
        trained_images=sorted(model.trained_images),
        provenance=provenance,
        cautions=model.cautions(pixel_sizes),
    )


def survey_scale(spec: ModelSpec, photos: pd.DataFrame, depths: Depths, resize: float | None) -> Optics:
    bundle = opened(spec).bundle
    return survey(bundle, photos, partial(Inputs(photos).picture, depths=bundle.depths(depths)), resize)


def look(spec: ModelSpec, photos: pd.DataFrame, depths: Depths) -> tuple[list[Seen], dict[str, str]]:
    """Also the photos that cannot be read, with the cause."""
    model, unreadable = opened(spec), dict[str, str]()
    return list(Looking(model, photos, model.bundle.depths(depths), unreadable, None, None)), unreadable


def choose(spec: ModelSpec, photos: pd.DataFrame, depths: Depths) -> list[str]:
    from urine_lab.inference.choosing import MOST_NEW, Chooser  # with PyTorch, which an exported model does without

    model = opened(spec)
    picture = partial(Inputs(photos).picture, depths=model.bundle.depths(depths))
    return Chooser(model).choose(photos, picture, MOST_NEW)["image"].tolist()
