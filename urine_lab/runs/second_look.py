"""Joining a detector's boxes in a photo with those of its largest class in a reduced copy of that photo."""

import numpy as np
import pandas as pd

from urine_lab.data.table import CORNERS
from urine_lab.metrics.detection import shares_inside
from urine_lab.runs.manifest import Manifest

MOST_COVERED = 0.25  # of a large particle, by others; its nucleus may pass for a cell
NUCLEUS_REACH = 1 / 6  # from a large particle's centre, as a share of its sides


def joined(manifest: Manifest, plain: pd.DataFrame, reduced: pd.DataFrame) -> pd.DataFrame:
    """The highest score first."""
    large = large_particles(manifest, reduced, plain)
    boxes = pd.concat([plain[~are_parts(manifest, plain, large)], large])
    return boxes.sort_values("score", ascending=False, kind="stable")


def large_particles(manifest: Manifest, reduced: pd.DataFrame, plain: pd.DataFrame) -> pd.DataFrame:
    """The largest class's boxes in a reduced photo, but for the particles and clumps that the plain one shows."""
    large, found = reduced[reduced["label"] == manifest.large_class], plain[manifest.pass_thresholds(plain)]
    covered = shares_inside(large[CORNERS].to_numpy(), found[CORNERS].to_numpy())
    alike = (found["label"] == manifest.large_class).to_numpy()
    is_clump = covered[:, ~alike].sum(axis=1) >= MOST_COVERED
    return large[~is_clump & (covered[:, alike].max(axis=1, initial=0) < 0.5)]


def are_parts(manifest: Manifest, plain: pd.DataFrame, large: pd.DataFrame) -> np.ndarray:
    """Whether each box has taken a piece of a large particle for a whole one, or its nucleus for a cell."""
    inner, outer = plain[CORNERS].to_numpy(), large[manifest.pass_thresholds(large)][CORNERS].to_numpy()
    offsets = ((inner[:, :2] + inner[:, 2:])[:, None] - outer[:, :2] - outer[:, 2:]) / 2
    central = (np.abs(offsets) < NUCLEUS_REACH * (outer[:, 2:] - outer[:, :2])).all(axis=2)
    alike = (plain["label"] == manifest.large_class).to_numpy()[:, None]
    return ((shares_inside(inner, outer) > 0.5) & (alike | central)).any(axis=1)
