"""Dividing whole photos. They follow their crops, so that a detector and a classifier get the same split."""

import numpy as np
import pandas as pd

from urine_lab.data.splits import TEST, TRAIN, UNUSED, VAL, Scheme, always_trained, make_splits, tested_sites
from urine_lab.data.table import PARTITIONS


def split_photos(rows: pd.DataFrame, particles: pd.DataFrame, scheme: Scheme) -> np.ndarray:
    """The partition of each photo in each split, (splits, photos)."""
    if scheme.kind == "random":
        # The leak that papers have is between photos: one photo cannot be divided.
        rows, particles = (frame.assign(group=frame["image"]) for frame in (rows, particles))
        scheme = scheme.model_copy(update={"kind": "kfold" if scheme.folds else "repeated"})
    published = pd.Series(pd.Index(PARTITIONS).get_indexer(pd.Index(rows["partition"])))
    groups = pd.factorize(rows["group"], sort=True)[0]

    splits = []
    for index, of_crops in enumerate(make_splits(particles, scheme, keep_untrained=True)):
        own = pd.Series(of_crops).groupby(particles["photo"]).first().reindex(rows.index)
        if scheme.kind in ("official", "held_out"):
            if VAL not in published.to_numpy():
                own = own.fillna(own.where(own == VAL).groupby(groups).transform("first").where(published == TRAIN))
            own = own.fillna(published.where(published != UNUSED))
        own = own.mask(always_trained(rows), TRAIN).fillna(own.groupby(groups).transform("first"))
        if scheme.kind == "site":
            own = own.mask(rows["site"] == tested_sites(particles)[index], TEST)
        splits.append(own.fillna(pd.Series(_without_particles(groups.max() + 1, scheme, index)[groups])))
    return np.array(splits, dtype=np.int8)


def _without_particles(groups: int, scheme: Scheme, index: int) -> np.ndarray:
    """A partition for each group, to be used where none of its photos holds a particle."""
    if scheme.kind in ("official", "held_out"):
        return np.full(groups, TRAIN)
    shares = np.array(scheme.shares) * [1, 1, not scheme.folds]
    parts = np.random.default_rng([scheme.seed, index]).choice([TRAIN, VAL, TEST], groups, p=shares / shares.sum())
    if scheme.folds and scheme.kind != "site":
        parts[np.random.default_rng(scheme.seed).permutation(groups) % scheme.count == index] = TEST
    return parts
