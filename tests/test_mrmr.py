from functools import cache

import numpy as np
import pytest
from sklearn.feature_selection import f_classif
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from urine_lab.features import mrmr
from urine_lab.features.mrmr import CRITERIA, MRMR

every_criterion = pytest.mark.parametrize("criterion", CRITERIA)


@pytest.fixture
def data():
    """Correlated features: 8 like logits, 6 like sparse histogram bins and 2 mostly saturated."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 301)
    X = rng.normal(size=(3, 16))[y] + rng.normal(size=(301, 16)) @ rng.normal(scale=0.5, size=(16, 16))
    X[:, 8:14] = np.maximum(np.round(X[:, 8:14]), 0) / 1024
    X[:, 14:] = np.minimum(X[:, 14:], np.quantile(X[:, 14:], 0.2, axis=0))
    return X, y


def discretise(column):
    cuts = np.minimum(np.quantile(column, [0.25, 0.5, 0.75], method="lower"), np.unique(column)[-2])
    return np.digitize(column, cuts, right=True)


def reference(X, y, k, criterion):
    bins = [discretise(column) for column in X.T]
    information = criterion.startswith("MI")
    relevance = [mutual_info_score(column, y) for column in bins] if information else f_classif(X, y)[0]

    @cache
    def redundancy(a, b):
        return mutual_info_score(bins[a], bins[b]) if information else abs(np.corrcoef(X.T[[a, b]])[0, 1])

    def score(feature):
        mean = np.mean([redundancy(feature, pick) for pick in picks])
        return relevance[feature] / max(mean, 1e-3) if criterion.endswith("Q") else relevance[feature] - mean

    picks = [np.argmax(relevance)]
    while len(picks) < k:
        picks.append(max((feature for feature in range(X.shape[1]) if feature not in picks), key=score))
    return picks, relevance


@every_criterion
def test_picks_match_a_plain_loop(data, criterion):
    X, y = data
    picks, relevance = reference(X, y, 12, criterion)
    selector = MRMR(12, criterion).fit(X, y)
    assert list(selector.selected_) == picks
    np.testing.assert_allclose(selector.relevance_, relevance, rtol=1e-8)
    np.testing.assert_array_equal(selector.transform(X), X[:, sorted(picks)])


@every_criterion
@pytest.mark.parametrize(("limit", "value"), [("_BLOCK_VALUES", 100), ("_MAX_GRAM_FEATURES", 0)])
def test_memory_limits_do_not_change_the_picks(monkeypatch, criterion, limit, value):
    X, y = np.random.default_rng(0).normal(size=(70, 90)), np.arange(70) % 3
    expected = MRMR(20, criterion).fit(X, y).selected_
    monkeypatch.setattr(mrmr, limit, value)
    np.testing.assert_array_equal(MRMR(20, criterion).fit(X, y).selected_, expected)


@every_criterion
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_copies_then_constants_come_last(data, criterion, dtype):
    X, y = data
    padded = np.column_stack([np.zeros(len(X)), np.full(len(X), 0.1), X, X, 3 * X + 1]).astype(dtype)
    selector = MRMR(500, criterion).fit(padded, y)
    assert selector.get_support().all() and np.isfinite(selector.relevance_).all()
    assert list((selector.selected_[:16] - 2) % 16) == list(MRMR(16, criterion).fit(X, y).selected_)
    assert list(selector.selected_[-2:]) == [0, 1]


@every_criterion
@pytest.mark.filterwarnings("error")
def test_degenerate_features(data, criterion):
    X, y = data
    assert MRMR(3, criterion).fit(np.column_stack([X, y]), y).selected_[0] == 16
    assert list(MRMR(2, criterion).fit(np.ones_like(X), y).selected_) == [0, 1]


@pytest.mark.parametrize("settings", [{"k": 0}, {"k": 2.5}, {"criterion": "miq"}])
def test_bad_settings_are_refused(data, settings):
    with pytest.raises(ValueError, match="must be"):
        MRMR(**settings).fit(*data)


def test_one_class_is_refused(data):
    with pytest.raises(ValueError, match="two classes"):
        MRMR().fit(data[0], np.zeros_like(data[1]))


@parametrize_with_checks([MRMR(2, "MIQ"), MRMR(2, "FCQ")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@every_criterion
def test_selection_inside_the_folds_stays_at_chance(criterion):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(160, 1500)), rng.permutation(np.arange(160) % 2)
    honest = cross_val_score(make_pipeline(MRMR(30, criterion), GaussianNB()), X, y).mean()
    leaky = cross_val_score(GaussianNB(), MRMR(30, criterion).fit_transform(X, y), y).mean()
    assert abs(honest - 0.5) < 0.12
    assert leaky > 0.7  # the data would expose a leak
