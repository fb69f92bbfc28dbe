"""How a camera's photos differ from a detector's training data, judged by a sample of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from urine_lab.core.errors import UserError, counted, some
from urine_lab.core.threads import on_all_cores
from urine_lab.data.depth import MOST_CAMERAS
from urine_lab.data.notes import Note
from urine_lab.inference.scale_evidence import STEPS_PER_OCTAVE, LargeSample, Sample, Shown, best_step, zoom_at
from urine_lab.runs.bundle import MOST_ZOOM, Bundle
from urine_lab.runs.manifest import photo_sizes_of

SAMPLES = 8, 32  # the second where the first holds too few particles
MOST_SIDE = 2048  # of a sampled photo; the rest is cut off
# Yeast, red cells and white cells are each about two steps apart in size, so they can pass for a smaller change.
FEWEST_STEPS = 3


class Optics(NamedTuple):
    zooms: pd.Series  # the factor that each photo is resized by
    large_zooms: pd.Series  # a further one, at which the model's `large_class` is looked for
    notes: list[Note]


def check_resize(bundle: Bundle, resize: float | None) -> None:
    if resize is not None and not bundle.detects:
        raise UserError("--resize is for a detector's whole photos. Leave it out for a classifier.")
    if resize is not None and not 1 / MOST_ZOOM <= resize <= MOST_ZOOM:
        raise UserError(f"--resize takes a factor from {1 / MOST_ZOOM:g} to {MOST_ZOOM}, such as 0.5 or 2.")


def survey(
    bundle: Bundle, photos: pd.DataFrame, picture: Callable[[Any], Image.Image | None], resize: float | None
) -> Optics:
    """`photos` has `width`, `height` and `pixel_size`, which tell cameras apart. `picture` takes a row's index."""
    check_resize(bundle, resize)
    optics = Optics(pd.Series(resize or 1.0, photos.index), pd.Series(1.0, photos.index), [])
    if resize:
        done = "not resized" if resize == 1 else f"resized by {resize:g}"
        optics.notes.append(Note(f"The photos were {done} for the detector, as --resize asks."))
    for camera, own in photos.groupby(_cameras(bundle, photos)) if bundle.detects else ():
        settled = resize or (bundle.manifest.pixel_size and own["pixel_size"].notna().all())
        for size in SAMPLES:
            shown = _sampled(bundle, own, picture, size)
            sample = Sample(bundle, shown, resize or 1)
            step, sure = best_step(sample.evidence, sample.particles) if shown and not settled else (0, True)
            if sure or len(own) <= size:
                break
        if not shown:
            continue
        other_camera = set(photo_sizes_of(own)).isdisjoint(bundle.manifest.photo_sizes)
        objection = _objection(bundle, step, sure=sure, other_camera=other_camera)
        applied = 0 if objection else step
        optics.zooms[own.index] *= zoom_at(applied)
        name = f"the {counted(len(own), 'photo')}{camera}"
        if not settled:
            optics.notes.append(_scale_note(name, step, objection, sure=sure))
        if differences := sample.differences(applied):
            optics.notes.append(_differences_note(name, differences))
        # Size tells the other classes apart, but nothing larger can be taken for this one. With the training
        # data's own optics, a second look would find little but debris.
        if (other_camera or differences) and not settled and (large := bundle.manifest.large_class):
            if size < min(len(own), SAMPLES[-1]):
                reduced = LargeSample(bundle, _sampled(bundle, own, picture, SAMPLES[-1]), zoom_at(applied))
            else:
                reduced = LargeSample(bundle, shown, zoom_at(applied), sample.found(applied))
            if step := reduced.best_reduction():
                optics.large_zooms[own.index] = zoom_at(step)
                optics.notes.append(_second_look_note(name, large, step))
    return optics


def _sampled(bundle: Bundle, photos: pd.DataFrame, picture: Callable[[Any], Image.Image | None], size: int) -> Shown:
    rows = photos.iloc[np.unique(np.linspace(0, len(photos) - 1, size).round().astype(int))]
    pictures = zip(on_all_cores(picture, list(rows.index), "Reading a sample"), rows["pixel_size"], strict=True)
    return [(_middle(photo), bundle.usable(pixel_size)) for photo, pixel_size in pictures if photo]


def _cameras(bundle: Bundle, photos: pd.DataFrame) -> pd.Series:
    """The words that tell each photo's camera from the others."""
    sides = photo_sizes_of(photos)
    sizes = pd.Series([f" of {long}x{short} px" if long else "" for long, short in sides], photos.index)
    # So many sizes are cut-outs, and say nothing of the camera.
    sizes = sizes if sizes.nunique() <= MOST_CAMERAS else sizes.str[:0]
    stated = photos["pixel_size"].map(
        lambda size: (
            "" if pd.isna(size) else " with a pixel size" + ("" if bundle.manifest.pixel_size else f" of {size:.2g} µm")
        )
    )
    return sizes + stated


def _middle(photo: Image.Image) -> Image.Image:
    left, top = (max(0, side - MOST_SIDE) // 2 for side in photo.size)
    return photo.crop((left, top, photo.width - left, photo.height - top)) if left or top else photo


def _objection(bundle: Bundle, step: int, *, sure: bool, other_camera: bool) -> str:
    """To resizing the photos by this step. The training camera is unlikely to have changed by less than an octave."""
    if not sure:
        return "the evidence is thin"
    if abs(step) < (FEWEST_STEPS if other_camera else STEPS_PER_OCTAVE):
        return "another kind of particle, such as yeast, would give the same impression"
    return "" if bundle.manifest.estimates_scale else "automatic resizing is off for models from before version 0.4"


def _scale_note(name: str, step: int, objection: str, *, sure: bool) -> Note:
    if not step:
        why = "no other scale fits the model clearly better" if sure else "they show too few particles to check it"
        return Note(f"The scale of {name} was left as it is: {why}.")
    seem = f"Particles in {name} seem {zoom_at(-step):.2g} times as large as in the training data"
    if not objection:
        text = (
            f"{seem}, so the detector saw them resized by {zoom_at(step):.2g}. Check some boxes, since a specimen "
            "with much yeast can mislead this estimate. To set the factor yourself, give --resize; "
            "--resize 1 keeps the photos as they are."
        )
    else:
        text = (
            f"{seem}. They were not resized, because {objection}. If the magnification differs, the counts are wrong: "
            f"give --resize {zoom_at(step):.2g}."
        )
    return Note(text, "scale")


def _differences_note(name: str, differences: list[str]) -> Note:
    text = (
        f"Most particles in {name} are flagged as unlike the training data, because of their {some(differences)}. "
        "That points to other optics or another preparation, so the counts may be far off. Label a few photos and "
        "check the model with `urine-lab evaluate`."
    )
    return Note(text, "optics")


def _second_look_note(name: str, label: str, step: int) -> Note:
    text = (
        f"In {name}, particles of the class '{label}' alone seem {zoom_at(-step):.2g} times as large as in the "
        "training data. So the detector also looked for this class in reduced copies of the photos. Check some of "
        "its boxes. With --resize 1, it takes no second look."
    )
    return Note(text, "scale")
