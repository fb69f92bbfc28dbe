"""What a detector finds in a sample of photos at each scale, and which scale that points to."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd
from PIL import Image

from urine_lab.core.threads import on_all_cores
from urine_lab.data.table import CORNERS
from urine_lab.features.appearance import are_unusual, main_differences
from urine_lab.runs.bundle import Bundle
from urine_lab.runs.second_look import large_particles

STEPS_PER_OCTAVE, MOST_STEPS = 4, 8
REDUCTIONS = range(-STEPS_PER_OCTAVE, -MOST_STEPS - 1, -2)
# At a wrong scale a detector still draws many boxes, but none with a high score. So only those count.
POWER = 8
# What another scale needs: this many times the evidence, from this many particles, in this share of the photos
CLEAR_GAIN, ENOUGH_PARTICLES, AGREEING = 3, 10, 0.75

Shown = Sequence[tuple[Image.Image, float | None]]  # photos with their pixel sizes


def zoom_at(step: int) -> float:
    return 2 ** (step / STEPS_PER_OCTAVE)


def best_step(evidence: Callable[[int], np.ndarray], particles: Callable[[int], np.ndarray]) -> tuple[int, bool]:
    """The scale that fits clearly better than 0 if any does, and whether enough photos and particles say so.

    Both functions give a number for each photo.
    """

    def total(step: int) -> float:
        return evidence(step).sum()

    best = max((0, -2, 2), key=total)
    onward = 2 * int(np.sign(best))
    # Enlarging an empty field costs much, and shows nothing.
    while (
        onward
        and abs(best) < MOST_STEPS
        and (onward < 0 or particles(best).any())
        and total(best + onward) > total(best)
    ):
        best += onward
    if best:
        best = max((best, best - 1, best + 1), key=total)
    shown = particles(best) > 0
    if total(best) < CLEAR_GAIN * total(0) or not shown.any():
        return 0, particles(0).sum() >= ENOUGH_PARTICLES
    agreeing = (evidence(best) > evidence(0))[shown].mean() >= AGREEING
    return best, bool(agreeing and particles(best).sum() >= ENOUGH_PARTICLES)


class Sample:
    def __init__(self, bundle: Bundle, photos: Shown, zoom: float) -> None:
        self._bundle, self._photos, self._zoom = bundle, photos, zoom
        self._found: dict[int, list[pd.DataFrame]] = {}

    def _look(self, number: int, step: int) -> pd.DataFrame:
        boxes = self._bundle.detect(*self._photos[number], min_score=0, zoom=self._zoom * zoom_at(step))
        return boxes.assign(kept=self._bundle.manifest.pass_thresholds(boxes), evidence=boxes["score"] ** POWER)

    def found(self, step: int) -> list[pd.DataFrame]:
        if step not in self._found:
            look = partial(self._look, step=step)
            self._found[step] = list(on_all_cores(look, range(len(self._photos)), "Checking the scale"))
        return self._found[step]

    def evidence(self, step: int) -> np.ndarray:
        return np.array([boxes["evidence"].sum() for boxes in self.found(step)])

    def particles(self, step: int) -> np.ndarray:
        return np.array([boxes["kept"].sum() for boxes in self.found(step)])

    def differences(self, step: int) -> list[str]:
        """What sets its particles apart, if most of them are unlike the training data."""
        if not (appearances := self._bundle.manifest.appearance) or not self.particles(step).any():
            return []
        zoom = self._zoom * zoom_at(step)
        measurements = np.concatenate(
            [
                self._bundle.measure(photo, boxes[boxes["kept"]][CORNERS].to_numpy(), pixel_size, zoom)
                for (photo, pixel_size), boxes in zip(self._photos, self.found(step), strict=True)
                if boxes["kept"].any()
            ]
        )
        return (
            main_differences(appearances, measurements) if are_unusual(appearances, measurements).mean() > 0.5 else []
        )


class LargeSample(Sample):
    """Of the large particles that a look at the photos' own scale does not find. `plain` has that look, if any."""

    def __init__(self, bundle: Bundle, photos: Shown, zoom: float, plain: list[pd.DataFrame] | None = None) -> None:
        super().__init__(bundle, photos, zoom)
        self._plain: Callable[[int], pd.DataFrame] = (
            plain.__getitem__ if plain else cache(partial(super()._look, step=0))
        )

    def _look(self, number: int, step: int) -> pd.DataFrame:
        boxes = super()._look(number, step)
        boxes = boxes[boxes["kept"] & (boxes["label"] == self._bundle.manifest.large_class)]
        if boxes.empty:
            return boxes
        boxes = large_particles(self._bundle.manifest, boxes, self._plain(number))
        usual = self._bundle.size_weights(boxes, self._photos[number][1], self._zoom * zoom_at(step))
        return boxes.assign(evidence=boxes["evidence"] * usual)

    def best_reduction(self) -> int:
        """The scale at which they have their usual size, or 0 if there are too few."""

        def best_of(*steps: int) -> int:
            return max(steps, key=lambda step: self.evidence(step).sum())

        best = best_of(*REDUCTIONS)
        best = best_of(best, best - 1, best + 1) if self.particles(best).any() else best
        return best if self.particles(best).sum() >= ENOUGH_PARTICLES else 0
