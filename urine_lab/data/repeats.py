"""Fields that were photographed twice, found by their particles lying alike under a shift.

Pixels would mislead: the focus changes between such photos, and dust on the optics is the same in all.
"""

import itertools
import math

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from urine_lab.data.table import CORNERS

NEIGHBOURS = 4  # of a particle, with which it makes triangles
ALIKE = 3  # triangles that each is compared with, so that the cost grows about linearly
VOTES = 2
# How far the centres of two labels of one particle lie apart, as a share of its side
JITTER = 0.1
# The chance that a particle in both photos is labelled in both
RELABELLED = 0.75
LEAST_EVIDENCE = 15


def repeated_fields(objects: pd.DataFrame, images: pd.DataFrame) -> list[tuple[str, ...]]:
    """The images of each. `objects` has `image` and the corners; `images` has `width` and `height`."""
    corners = objects[CORNERS].to_numpy(float)
    centres, sides = (corners[:, :2] + corners[:, 2:]) / 2, np.sqrt((corners[:, 2:] - corners[:, :2]).prod(axis=1))
    members = [(name, own) for name, own in objects.groupby("image").indices.items() if len(own) >= 3]
    if len(members) < 2:
        return []
    usual = max(1.0, float(np.median(sides)))
    jitters, sizes = (
        JITTER * sides.clip(usual),
        images.loc[[name for name, _ in members], ["width", "height"]].to_numpy(),
    )

    # As many alignments could have been tried, and one of them would fit this well by chance.
    needed = max(LEAST_EVIDENCE, math.log(len(objects) ** 2))
    fields = DisjointSet(name for name, _ in members)
    for first, second, shift in _candidates([centres[own] for _, own in members], usual):
        (one, ours), (other, theirs) = members[first], members[second]
        if fields.connected(one, other) or (sizes[first] != sizes[second]).any():
            continue
        if _evidence(centres[ours], centres[theirs], jitters[ours], shift, sizes[first]) > needed:
            fields.merge(one, other)
    # What most photos have in common is a layout, such as a grid of wells, and no field.
    return sorted(tuple(sorted(names)) for names in fields.subsets() if 1 < len(names) <= max(3, len(members) / 2))


def _candidates(photos: list[np.ndarray], side: float) -> list[tuple[int, int, np.ndarray]]:
    """Two photos and a shift under which several of their triangles agree."""
    shapes, anchors, owners = [], [], []
    for number, centres in enumerate(photos):
        nearest = KDTree(centres).query(centres, min(NEIGHBOURS + 1, len(centres)))[1][:, 1:]
        for two in itertools.combinations(range(nearest.shape[1]), 2):
            shapes.append((centres[nearest[:, two]] - centres[:, None]).reshape(-1, 4))
            anchors.append(centres)
            owners += [number] * len(centres)
    triangles, places, owner = np.vstack(shapes), np.vstack(anchors), np.array(owners)
    gaps, alike = KDTree(triangles).query(triangles, ALIKE + 1, distance_upper_bound=5 * JITTER * side)
    one, other = np.isfinite(gaps).nonzero()[0], alike[np.isfinite(gaps)]
    one, other = np.where(owner[one] < owner[other], [one, other], [other, one])
    one, other = np.unique([one, other], axis=1)

    shifts = pd.DataFrame(places[other] - places[one])
    votes = shifts.groupby([owner[one], owner[other], *(shifts / (2 * side)).round().T.to_numpy()])
    agreed = votes.median()[votes.size() >= VOTES]
    return [(a, b, shift) for (a, b, *_), shift in zip(agreed.index, agreed.to_numpy(), strict=True) if a != b]


def _evidence(ours: np.ndarray, theirs: np.ndarray, jitters: np.ndarray, shift: np.ndarray, size: np.ndarray) -> float:
    """The log of how much likelier these places are in one field than in two."""
    distances = np.linalg.norm(ours[:, None] + shift - theirs, axis=2)
    mutual = distances.argmin(axis=0)[distances.argmin(axis=1)] == np.arange(len(ours))
    # Particles clump, and within a clump a partner is no surprise.
    third = np.sort(distances, axis=1)[:, 2]
    density = np.maximum(len(theirs) / size.prod(), 2 / (np.pi * third.clip(1) ** 2))
    fit = np.exp(-((distances.min(axis=1) / jitters) ** 2) / 2) / (2 * np.pi * jitters**2) * mutual
    ratios = 1 - RELABELLED + RELABELLED * fit / density

    def within(points: np.ndarray) -> np.ndarray:
        return np.all((points > 0) & (points < size), axis=1)

    unpartnered = max(0, within(theirs - shift).sum() - within(ours + shift).sum())
    return float(np.log(ratios[within(ours + shift)]).sum() + unpartnered * math.log(1 - RELABELLED) / 2)
