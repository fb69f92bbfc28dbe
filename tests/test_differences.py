"""The statistics of paired differences, against independent computations."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import average_precision_score, brier_score_loss

from experiments.interval_coverage import SCENARIOS, Scheme, simulated, study
from urine_lab.data.splits import TRAIN, UNUSED, make_splits, with_less_training
from urine_lab.metrics.brier import crop_errors, skill_scores
from urine_lab.reports.differences import judged
from urine_lab.reports.paired import Cells
from urine_lab.reports.statistics import precision_influences
from urine_lab.study.designs import plackett_burman

REPEATED = Scheme(kind="repeated", count=10, shares=(6, 1, 3), seed=0, folds=False)


def test_the_brier_score_is_scikit_learns():
    rng = np.random.default_rng(0)
    truth, chances = rng.integers(4, size=50), softmax(rng.normal(size=(50, 4)), axis=1)
    assert crop_errors(truth, chances).mean() == pytest.approx(brier_score_loss(truth, chances))
    assert list(skill_scores(truth, np.full((50, 4), 0.25)).values()) == pytest.approx([0, 0])
    assert list(skill_scores(truth, np.eye(4)[truth]).values()) == pytest.approx([1, 1])


def test_a_boxs_influence_is_the_derivative_of_scikit_learns_average_precision():
    kinds = np.append(np.random.default_rng(0).choice(["hit", "false"], 40), ["missed"] * 5)
    hits, called = kinds == "hit", kinds != "missed"

    def precision(weights):
        among_found = average_precision_score(hits[called], -np.arange(40), sample_weight=weights[called])
        return among_found * weights[hits].sum() / weights[kinds != "false"].sum()

    slopes = [(precision(1 + 1e-6 * step) - precision(np.ones(45))) / 1e-6 for step in np.eye(45)]
    assert precision_influences(hits, kinds == "false") == pytest.approx(slopes, abs=1e-6)


def test_one_split_of_equal_groups_gives_the_paired_t_test():
    differences = np.random.default_rng(0).normal(0.02, 0.05, 25)
    cells = Cells(np.zeros(25, int), np.arange(25), np.full(25, 1 / 25), pooled=True, overlap=0.5)
    assert cells.estimate(differences[None] / 25).p_value() == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_splits_that_test_the_same_groups_give_obuchowski_and_rockettes_variance():
    rng = np.random.default_rng(0)
    differences = rng.normal(size=(6, 40)) + rng.normal(size=40)
    split, group = np.divmod(np.arange(240), 40)
    estimate = Cells(split, group, np.full(240, 1 / 40), False, overlap=0).estimate(differences.reshape(1, -1) / 40)
    left_out = (differences.sum(axis=1, keepdims=True) - differences) / 39
    covariance = (np.cov(left_out) * 39)[~np.eye(6, dtype=bool)].mean()
    assert estimate.error**2 == pytest.approx(differences.mean(axis=1).var(ddof=1) / 6 + covariance)


def test_seeds_tell_their_own_luck_from_that_of_the_training_set():
    rng = np.random.default_rng(0)
    split, group = np.divmod(np.arange(300), 30)
    cells = Cells(split, group + 30 * split, np.full(300, 1 / 30), False, overlap=0.5)
    shifts = rng.normal(size=10)
    of_training = cells.estimate(np.tile(shifts[split], (4, 1)) / 30)
    assert of_training.error**2 == pytest.approx(shifts.var(ddof=1) * (1 / 10 + 0.5))  # Nadeau and Bengio's
    of_seeds = cells.estimate(rng.normal(size=(40, 10))[:, split] / 30)
    assert of_training.by_seeds == pytest.approx(0) and of_seeds.by_seeds == pytest.approx(1 / 400, rel=0.2)


@pytest.mark.parametrize("scenario", [SCENARIOS[0], SCENARIOS[2]], ids=["seeds", "both"])
def test_intervals_of_differences_cover_as_often_as_they_say(scenario):
    studies = [study(45, scenario, REPEATED, number) for number in range(80)]
    _, lows, highs = np.concatenate([own["difference"] for own in studies]).T
    assert 0.92 <= np.mean((lows <= 0) & (highs >= 0)) <= 0.99
    assert np.mean([own["claims"] for own in studies]) <= 0.1


def test_verdicts_and_what_would_settle_them():
    results = simulated(150, SCENARIOS[0], REPEATED, 0)
    cells, rng = results.cells("test"), np.random.default_rng(0)

    def change(mean, by_split=0.0, by_group=0.0):
        luck = rng.normal(size=10)
        shifts = rng.normal(size=150)[cells.group]
        shifts -= (shifts * cells.weight).sum() / 10
        return [cells.weight * (mean + by_split * (luck - luck.mean())[cells.split] + by_group * shifts)]

    cases = {
        ("helps", False, None): (change(0.05, 0.01), change(-0.05, 0.01)),
        ("hurts", True, None): (change(-0.01, 0.05), change(0.05, 0.01)),
        ("negligible", False, None): (change(0, 0.003), change(0, 0.003)),
        ("unclear", False, "splits"): (change(0.03, 0.05), change(0, 0.05)),
        ("unclear", False, "specimens"): (change(0.005, by_group=0.2), change(0.05, 0.5)),
    }
    found = judged(results, list(map(np.array, cases.values())))
    assert [(own.verdict, own.on_brier, own.settled_by and own.settled_by[0]) for own in found] == list(cases)
    assert 10 < found[3].settled_by[1] <= 100 and found[4].settled_by[1] > 150
    (against_itself,) = judged(results, [np.array([change(-0.02, 0.05), change(-0.05, 0.01)])])
    assert against_itself.verdict == "unclear"


@pytest.mark.parametrize("factors", [1, 2, 3, 4, 5, 7, 8, 11, 12, 15, 16, 25, 40])
def test_a_design_is_balanced_and_orthogonal(factors):
    changed = plackett_burman(factors)
    signs = np.column_stack([np.ones(len(changed)), 1 - 2 * changed])
    assert (signs.T @ signs == len(changed) * np.eye(factors + 1)).all()
    assert not changed[0].any() and len(np.unique(changed, axis=0)) == len(changed) <= factors + 8
    assert factors != 11 or len(changed) == 12


@given(st.integers(0, 999))
def test_smaller_training_sets_are_nested_keep_groups_whole_and_leave_the_rest(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(40), rng.integers(1, 5, 40))
    rows = pd.DataFrame({"group": groups.astype(str), "label": groups % 3, "scored": groups % 3})
    whole = make_splits(rows, REPEATED.model_copy(update={"count": 2, "seed": seed}))
    sets = [with_less_training(whole, rows, rows, share, seed) for share in (0.01, 0.25, 0.5, 1)]
    assert (sets[-1] == whole).all()
    for smaller, larger in itertools.pairwise(sets):
        assert ((smaller == larger) | ((smaller == UNUSED) & (larger == TRAIN))).all()
        assert set(rows["label"][smaller[0] == TRAIN]) == {0, 1, 2}
        assert pd.Series(smaller[0]).groupby(groups).nunique().max() == 1
    assert len(set(groups[sets[2][0] == TRAIN])) == round(len(set(groups[whole[0] == TRAIN])) / 2)
