"""Dividing crops into training, validation and test partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from urine_lab.core.errors import UserError, some
from urine_lab.core.settings import Settings
from urine_lab.data.table import PARTITIONS

TRAIN, VAL, TEST, UNUSED = 0, 1, 2, -1
# Whole groups can leave a partition with next to nothing of a class: under this part of its due. Such a
# draw is repeated, and the least starved one kept, minding training first and validation last.
STARVED = 0.25
ATTEMPTS = 50
# A column that rows may have, true for the groups that the starting model has seen
ALWAYS_TRAINED = "always_trained"
_COST_OF_STARVING = np.array([100, 1, 10])


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, assignment: np.ndarray) -> "Split":
        return cls(*(np.flatnonzero(assignment == part) for part in (TRAIN, VAL, TEST)))


class Scheme(Settings):
    kind: Literal["repeated", "kfold", "official", "nagai", "random", "held_out", "site"]
    count: PositiveInt
    shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    seed: NonNegativeInt
    folds: bool  # whether the test partitions are the folds of one cross-validation

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind != "random" and self.folds != (self.kind in ("kfold", "site")):
            raise ValueError("split.folds is for split=random; for grouped folds, use split=kfold")
        if self.kind in ("official", "held_out") and self.count != 1:
            raise ValueError(f"there is only one {self.kind} split; leave split.count out")
        if self.kind == "site" and self.count != 1:
            raise ValueError("split=site has a split for each site; leave split.count out")
        return self


def always_trained(rows: pd.DataFrame) -> np.ndarray:
    return rows[ALWAYS_TRAINED].to_numpy() if ALWAYS_TRAINED in rows else np.zeros(len(rows), dtype=bool)


def tested_sites(rows: pd.DataFrame) -> list[str]:
    """In the order of their splits. A site that the starting model has seen is not among them."""
    if len(lacking := rows["image"][rows["site"] == ""].unique()) or rows["site"].nunique() < 2:
        problem = f"{some(lacking, 3)} have none" if len(lacking) else f"all are from {rows['site'].iloc[0]}"
        raise UserError(
            f"split=site needs images from several sites, but {problem}. Add a column `site` to the metadata, or list "
            "a folder for each site under dataset.root."
        )
    if len(shared := rows[rows.groupby("group")["site"].transform("nunique") > 1].drop_duplicates("group")):
        raise UserError(
            f"split=site: these groups are at several sites: {some(shared['group'])}. If different patients have the "
            "same id, give them their own, or for several sets add dataset.ids_per_set=true. Otherwise keep each "
            "patient and photo at one site."
        )
    seen = always_trained(rows)
    if not (sites := sorted(set(rows["site"]) - set(rows["site"][seen]))) or rows["site"][~seen].nunique() < 2:
        raise UserError(
            "split=site needs a site that the model in model.weights has not seen, and new groups at another site for "
            "validation. Use split=repeated, or score that model on the new site with `urine-lab evaluate`."
        )
    return sites


def make_splits(rows: pd.DataFrame, scheme: Scheme, *, keep_untrained: bool = False) -> np.ndarray:
    """The partition of each crop in each split, (splits, crops). `rows` is `Samples.particles`."""
    free = ~always_trained(rows)
    if scheme.kind == "official" and not free.all() and not {"train", "test"} <= set(rows["partition"][free]):
        raise UserError(
            "split=official: the model in model.weights was trained on every group of the train or the test "
            "partition. Use split=repeated."
        )
    drawn = _draw(rows[free], scheme, tested_sites(rows) if scheme.kind == "site" else [])
    splits = np.full((len(drawn), len(rows)), TRAIN, dtype=np.int8)
    splits[:, free] = drawn
    for index, assignment in enumerate(splits):
        # A class that is not trained on cannot be scored: it is shown as n/a.
        trained = _is_trained(rows, assignment)
        if not keep_untrained:
            assignment[~trained] = UNUSED
        if empty := [name for part, name in enumerate(PARTITIONS) if part not in assignment[trained]]:
            groups = f"{rows['group'][free].nunique()} groups{'' if free.all() else ' that are new to model.weights'}"
            raise UserError(
                f"Split {index} has nothing for {' or '.join(empty)}: {groups} are too "
                "few. Each class should be in at least three groups; add specimens or merge classes."
            )
    return splits


def _draw(rows: pd.DataFrame, scheme: Scheme, sites: list[str]) -> list[np.ndarray]:
    labels = pd.factorize(rows["label"], sort=True)[0]
    units = np.arange(len(rows)) if scheme.kind == "random" else pd.factorize(rows["group"], sort=True)[0]
    shares = np.array(scheme.shares) / sum(scheme.shares)
    generators = [np.random.default_rng([scheme.seed, index]) for index in range(len(sites) or scheme.count)]

    if scheme.kind in ("official", "held_out"):
        return [_official(rows, units, labels, shares, generators[0])]
    if scheme.kind == "nagai":
        return [_nagai(units, labels, shares, rng) for rng in generators]
    if not scheme.folds:
        return [_divide(units, labels, shares, rng) for rng in generators]
    if sites:
        folds = pd.Index(sites).get_indexer(pd.Index(rows["site"]))
    elif 2 <= scheme.count <= units.max() + 1:
        folds = _folds(units, labels, scheme.count, np.random.default_rng(scheme.seed))
    else:
        raise UserError(
            f"split.count={scheme.count}: the number of folds must be between 2 and the number of groups, which is "
            f"{units.max() + 1}."
        )
    return [
        _carve_validation(np.where(folds == fold, TEST, TRAIN), units, labels, shares, rng)
        for fold, rng in enumerate(generators)
    ]


def _is_trained(rows: pd.DataFrame, assignment: np.ndarray) -> np.ndarray:
    return rows["scored"].isin(rows["scored"][assignment == TRAIN]).to_numpy()


def folds_of(particles: pd.DataFrame, count: int, seed: int) -> dict[str, int]:
    """A fold for each of these particles' groups."""
    units, labels = (pd.factorize(particles[column], sort=True)[0] for column in ("group", "label"))
    folds = _folds(units, labels, count, np.random.default_rng(seed))
    return dict(zip(particles["group"], folds.tolist(), strict=True))


def with_less_training(
    assignments: np.ndarray, rows: pd.DataFrame, particles: pd.DataFrame, share: float, seed: int
) -> np.ndarray:
    """Each split with this share of its training groups. A larger share holds the groups of every smaller one."""
    groups, names = pd.factorize(rows["group"], sort=True)
    units, labels = names.get_indexer(pd.Index(particles["group"])), pd.factorize(particles["label"], sort=True)[0]
    strata = np.full(len(names), -1)  # of groups that hold no particle
    strata[units] = _strata(units, labels)[units]
    reduced = assignments.copy()
    for index, assignment in enumerate(reduced):
        rng = np.random.default_rng([seed, index, 1])
        trained = rng.permutation(np.unique(groups[assignment == TRAIN]))
        alike = pd.Series(trained).groupby(strata[trained])
        # Every stratum's first group comes first, and the others follow in proportion.
        places = (alike.cumcount() / alike.transform("size")).to_numpy()
        kept = trained[np.argsort(places, kind="stable")[: max(alike.ngroups, round(share * len(trained)))]]
        assignment[(assignment == TRAIN) & ~np.isin(groups, kept)] = UNUSED
    return reduced


def leaking_groups(rows: pd.DataFrame, assignments: np.ndarray) -> int:
    """The most groups that one split has in more than one partition."""
    groups = rows["group"].to_numpy()
    spans = (pd.Series(part[part != UNUSED]).groupby(groups[part != UNUSED]).nunique() for part in assignments)
    return max(int((span > 1).sum()) for span in spans)


def scarce_classes(rows: pd.DataFrame, assignments: np.ndarray) -> list[str]:
    """A sentence for each class that some split cannot validate or test."""
    sentences = []
    assignments = np.array([np.where(_is_trained(rows, split), split, UNUSED) for split in assignments])
    for label, members in rows.groupby("scored").indices.items():
        lacking = [(assignments[:, members] != part).all(axis=1).sum() for part in (VAL, TEST)]
        if any(lacking):
            sentences.append(
                f"The class {label} is in too few groups ({rows['group'].iloc[members].nunique()}). Of "
                f"{len(assignments)} splits, {lacking[0]} cannot validate it and {lacking[1]} cannot test it, so its "
                "score there is n/a."
            )
    return sentences


def _strata(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit's stratum: the class of which it holds the largest share."""
    counts = np.zeros((units.max() + 1, labels.max() + 1))
    np.add.at(counts, (units, labels), 1)
    return (counts / counts.sum(axis=0).clip(1)).argmax(axis=1)


def _fullest(
    draw: Callable[[], np.ndarray], units: np.ndarray, labels: np.ndarray, shares: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Each crop's partition, from the first of several draws over units that starves the fewest classes."""
    enough = STARVED * np.outer(shares, np.bincount(labels))
    best, lowest = units, np.inf
    for _ in range(ATTEMPTS):
        assignment = draw()[units]
        held = np.zeros(enough.shape)
        np.add.at(held, (assignment, labels), 1)
        cost = costs @ ((held < enough) * (1 + 2 * (held == 0))).sum(axis=1)
        if cost < lowest:
            best, lowest = assignment, cost
        if cost == 0:
            break
    return best


def _quotas(size: int, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whole numbers that are right on average, with none at zero where there is enough to go round."""
    edges = np.floor(np.cumsum(shares[:-1]) * size + rng.random()).astype(int)
    quotas = np.diff([0, *edges, size])
    wanted = np.array([part for part in (TRAIN, TEST, VAL) if shares[part] > 0][:size])
    for part in wanted:
        if quotas[part] == 0:
            spare = quotas - np.isin(np.arange(3), wanted)
            quotas[spare.argmax()] -= 1
            quotas[part] = 1
    return quotas


def _deal(strata: np.ndarray, quotas_for: Callable[[int], np.ndarray], rng: np.random.Generator) -> np.ndarray:
    parts = np.empty(len(strata), dtype=int)
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        parts[rng.permutation(members)] = np.repeat([TRAIN, VAL, TEST], quotas_for(len(members)))
    return parts


def _divide(units: np.ndarray, labels: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    strata = _strata(units, labels)

    def draw() -> np.ndarray:
        return _deal(strata, lambda size: _quotas(size, shares, rng), rng)

    return _fullest(draw, units, labels, shares, _COST_OF_STARVING)


def _folds(units: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    strata = _strata(units, labels)

    def draw() -> np.ndarray:
        order = np.lexsort((rng.random(len(strata)), strata))
        return np.argsort(order) % count

    return _fullest(draw, units, labels, np.full(count, 1 / count), np.ones(count))


def _carve_validation(
    assignment: np.ndarray, units: np.ndarray, labels: np.ndarray, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    if not (pool := assignment == TRAIN).any():
        return assignment
    without_test = shares * [1, 1, 0] / shares[:TEST].sum()
    assignment[pool] = _divide(np.unique(units[pool], return_inverse=True)[1], labels[pool], without_test, rng)
    return assignment


def _official(
    rows: pd.DataFrame, units: np.ndarray, labels: np.ndarray, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    assignment = pd.Index(PARTITIONS).get_indexer(pd.Index(rows["partition"]))
    if TRAIN not in assignment or TEST not in assignment:
        raise UserError("split=official needs data with a train and a test partition. Use split=repeated.")
    if UNUSED in assignment:
        homeless = rows["image"][assignment == UNUSED].unique()
        raise UserError(
            f"split=official: {some(homeless)} are in no partition, or in both train and test. Put each in one."
        )
    return assignment if VAL in assignment else _carve_validation(assignment, units, labels, shares, rng)


def _nagai(units: np.ndarray, labels: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The crystal paper's rule. It splits a class that has one group by image, which leaks."""

    def quotas_for(size: int) -> np.ndarray:
        val = max(1, round(size * shares[VAL])) if size > 1 else 0
        test = round((size - val) * shares[TEST] / (1 - shares[VAL]))
        return np.array([size - val - test, val, test])

    lone = pd.Series(units).groupby(labels).transform("nunique").to_numpy() == 1
    units = np.unique(np.where(lone, -1 - np.arange(len(units)), units), return_inverse=True)[1]
    return _deal(_strata(units, labels), quotas_for, rng)[units]
