"""Fields that were photographed twice, found by their particles lying alike under a shift.

Pixels would mislead: the focus changes between such photos, and dust on the optics is the same in all.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy import special
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from urine_lab.data.table import CORNERS

NEIGHBOURS = 4  # of a particle, with which it makes triangles
ALIKE = 3  # triangles that each is compared with, so that the cost grows about linearly
MOST_TRIANGLES = 300  # of one photo
VOTES = 2
# The shifts that are tried for one pair of photos, and for one photo in all
MOST_SHIFTS, MOST_TRIES = 3, 20
# How far the centres of two labels of one particle lie apart, as a share of its side
JITTER = 0.1
# The chance that a particle in both photos is labelled in both
RELABELLED = 0.75
LEAST_EVIDENCE = 15
# A photo is regular if one step between neighbours recurs more often than it would with this chance.
REGULAR = 0.01


@dataclass(frozen=True)
class _Layout:
    """Where the particles of one photo lie."""

    centres: np.ndarray
    jitters: np.ndarray
    size: np.ndarray

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.centres)

    def triangles(self) -> tuple[np.ndarray, np.ndarray]:
        """One corner of each, and the steps from there to the other two."""
        distances, nearest = (
            part[:, 1:] for part in self.tree.query(self.centres, min(NEIGHBOURS + 1, len(self.centres)))
        )
        pairs = np.array(list(itertools.combinations(range(nearest.shape[1]), 2)))
        steps = (self.centres[nearest[:, pairs]] - self.centres[:, None, None]).reshape(-1, 4)
        anchors, lengths = self.centres.repeat(len(pairs), axis=0), distances[:, pairs].reshape(-1, 2)
        if len(steps) <= MOST_TRIANGLES:
            return anchors, steps
        # Large ones are the least likely to agree by chance, unless they are large for lying at the photo's edge.
        inside = np.minimum(anchors, self.size - anchors).min(axis=1) > lengths[:, 1]
        kept = np.argsort(-lengths.sum(axis=1) * inside, kind="stable")[:MOST_TRIANGLES]
        return anchors[kept], steps[kept]

    def is_regular(self, side: float) -> bool:
        """Whether they lie on a grid, as in a montage or a counting chamber. Any two such photos would agree."""
        return self._repeats_a_step(3 * JITTER * side) or self._has_rows_and_columns(2 * JITTER * side)

    def _has_rows_and_columns(self, reach: float) -> bool:
        """Tells a grid with many gaps, by the steps to the nearest particles that run straight across or down."""
        nearest = self.tree.query(self.centres, min(2 * NEIGHBOURS + 1, len(self.centres)))[1]
        pairs = np.unique(
            np.sort(np.dstack(np.broadcast_arrays(nearest[:, :1], nearest[:, 1:])).reshape(-1, 2)), axis=0
        )
        steps = np.abs(self.centres[pairs[:, 0]] - self.centres[pairs[:, 1]])
        by_chance = (4 / np.pi * reach / np.hypot(*steps.T).clip(reach)).clip(max=1).sum()
        straight = (steps.min(axis=1) < reach).sum()
        return bool(straight > 2 * by_chance and special.pdtrc(straight - 1, by_chance) < REGULAR)

    def _repeats_a_step(self, reach: float) -> bool:
        count = len(self.centres)
        neighbours = self.tree.query(self.centres, min(2 * NEIGHBOURS + 1, count))[1][:, 1:]
        steps = (self.centres[neighbours] - self.centres[:, None]).reshape(-1, 2)
        steps = steps[np.hypot(*steps.T) > 3 * reach]
        if not len(steps):
            return False
        alike = KDTree(steps).query_ball_point(steps, reach, return_length=True)
        # By chance, a step is as common as those of its length in other directions.
        lengths = np.sort(own := np.hypot(*steps.T))
        as_long = np.searchsorted(lengths, own + reach) - np.searchsorted(lengths, own - reach)
        chance = special.pdtrc(alike - 2, as_long * reach / (4 * own))
        return bool((chance[alike > 1] * len(steps) < REGULAR).any() or alike.max() >= max(2, count / 2))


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
    layouts = [_Layout(centres[own], jitters[own], size) for (_, own), size in zip(members, sizes, strict=True)]
    is_regular = cache(lambda photo: layouts[photo].is_regular(usual))
    for first, second, shift in _candidates(layouts, usual):
        one, other = members[first][0], members[second][0]
        if fields.connected(one, other) or (sizes[first] != sizes[second]).any():
            continue
        if _evidence(layouts[first], layouts[second], shift) > needed and not (
            is_regular(first) and is_regular(second)
        ):
            fields.merge(one, other)
    # What most photos have in common is a layout, such as a grid of wells, and no field.
    return sorted(tuple(sorted(names)) for names in fields.subsets() if 1 < len(names) <= max(3, len(members) / 2))


def _candidates(layouts: list[_Layout], side: float) -> list[tuple[int, int, np.ndarray]]:
    """Two photos and a shift under which several of their triangles agree."""
    anchors, shapes = zip(*(layout.triangles() for layout in layouts), strict=True)
    triangles, places = np.vstack(shapes), np.vstack(anchors)
    owner = np.repeat(np.arange(len(layouts)), list(map(len, shapes)))
    gaps, alike = KDTree(triangles).query(triangles, ALIKE + 1, distance_upper_bound=5 * JITTER * side)
    one, other = np.isfinite(gaps).nonzero()[0], alike[np.isfinite(gaps)]
    one, other = np.where(owner[one] < owner[other], [one, other], [other, one])
    one, other = np.unique([one, other], axis=1)

    shifts = pd.DataFrame(places[other] - places[one])
    votes = shifts.groupby([owner[one], owner[other], *(shifts / (2 * side)).round().T.to_numpy()])
    agreed = votes.median().assign(votes=votes.size()).sort_values("votes", ascending=False, kind="stable")
    agreed = agreed[(agreed["votes"] >= VOTES) & (agreed.index.get_level_values(0) != agreed.index.get_level_values(1))]
    # In dense fields, triangles agree by chance under many shifts.
    agreed = agreed.groupby(level=[0, 1]).head(MOST_SHIFTS).groupby(level=0).head(MOST_TRIES)
    return [(a, b, shift) for (a, b, *_), shift in zip(agreed.index, agreed[[0, 1]].to_numpy(), strict=True)]


def _evidence(ours: _Layout, theirs: _Layout, shift: np.ndarray) -> float:
    """The log of how much likelier these places are in one field than in two."""
    moved = ours.centres + shift
    distances, partners = theirs.tree.query(moved, 3)
    mutual = ours.tree.query(theirs.centres[partners[:, 0]] - shift)[1] == np.arange(len(moved))
    # Particles clump, and within a clump a partner is no surprise.
    density = np.maximum(len(theirs.centres) / ours.size.prod(), 2 / (np.pi * distances[:, 2].clip(1) ** 2))
    fit = np.exp(-((distances[:, 0] / ours.jitters) ** 2) / 2) / (2 * np.pi * ours.jitters**2) * mutual
    ratios = 1 - RELABELLED + RELABELLED * fit / density

    def within(points: np.ndarray) -> np.ndarray:
        return np.all((points > 0) & (points < ours.size), axis=1)

    unpartnered = max(0, within(theirs.centres - shift).sum() - within(moved).sum())
    return float(np.log(ratios[within(moved)]).sum() + unpartnered * math.log(1 - RELABELLED) / 2)
