import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax
from sklearn import metrics

from urine_lab.core.errors import UserError
from urine_lab.data.prevalence import read_prevalence
from urine_lab.metrics.calibration import fit_temperature, probabilities
from urine_lab.metrics.classification import overall, per_class, weighted_accuracy
from urine_lab.reports.statistics import bootstrap, holm, over_resamples, over_splits


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 999), st.integers(2, 6), st.booleans())
def test_metrics_equal_scikit_learns(seed, n_classes, one_absent):
    rng = np.random.default_rng(seed)
    present = list(range(n_classes))
    truth = np.concatenate([present, rng.integers(n_classes, size=30)])
    chances = softmax(rng.integers(0, 3, (len(truth), n_classes + one_absent)), axis=1)  # with many ties
    guessed = chances.argmax(axis=1)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, guessed, labels=present, zero_division=0)
    assert overall(truth, chances) == pytest.approx(
        {
            "loss": metrics.log_loss(truth, chances, labels=range(chances.shape[1])),
            "accuracy": metrics.accuracy_score(truth, guessed),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, guessed),
            "macro_precision": precision.mean(),
            "macro_recall": recall.mean(),
            "macro_f1": f1.mean(),
            "macro_auc": np.mean([metrics.roc_auc_score(truth == k, chances[:, k]) for k in present]),
        }
    )
    table = per_class(truth, chances)
    (tn, fp), (fn, tp) = metrics.multilabel_confusion_matrix(truth, guessed, labels=present).transpose(1, 2, 0)
    expected = [(tp + tn) / len(truth), tn / (tn + fp), fp / (fp + tn), fp / (fp + tp), fn / (fn + tp)]
    np.testing.assert_allclose(table[["accuracy", "specificity", "fpr", "fdr", "fnr"]][:n_classes].T, expected)
    assert table["recall"].isna().sum() == one_absent


def test_prevalence_weights_recalls(tmp_path):
    (tmp_path / "p.csv").write_text("Our lab\nClass;Prevalence\nA;75%\nb;25%\nc;0\n")
    prevalence = read_prevalence(str(tmp_path / "p.csv"), ["a", "b", "c"], [])
    assert weighted_accuracy({"a": 1.0, "b": 0.2, "c": None}, prevalence) == pytest.approx(0.8)
    assert weighted_accuracy({"a": 1.0, "b": None, "c": 1.0}, prevalence) is None
    with pytest.raises(UserError, match="a, b"):
        read_prevalence({"a": 1}, ["a", "b"], [])


def test_temperature_undoes_overconfidence_and_never_claims_certainty():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 4))
    assert fit_temperature(logits * 3, (logits + rng.gumbel(size=logits.shape)).argmax(1)) == pytest.approx(3, rel=0.06)
    faultless = np.eye(2)[[0, 1] * 4]
    assert softmax(faultless / fit_temperature(faultless, faultless.argmax(1)), axis=1).max() < 0.96


def test_fine_probabilities_add_up_to_coarse_ones():
    coarse = probabilities(np.log([[0.3, 0.4, 0.3]]), 1, {"a": "y", "b": "x", "c": "y"})
    np.testing.assert_allclose(coarse, [[0.4, 0.6]])


def test_the_interval_over_splits_is_nadeau_and_bengios():
    scores = np.array([0.80, 0.84, 0.78, 0.83, 0.81])
    error = np.sqrt(scores.var(ddof=1) * (1 / 5 + 30 / 60))
    assert over_splits(scores, 30, 60).interval() == pytest.approx(stats.t.interval(0.95, 4, scores.mean(), error))
    differences = scores - 0.8
    assert over_splits(differences, 1e-9, 60).p_value() == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)
    assert over_splits(np.ones(10), 30, 60).interval()[0] < 0.95


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])).tolist() == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_the_bootstrap_resamples_groups_not_crops():
    right = np.array([50, 50, 50, 0, 50, 0, 50, 50, 10, 50.0])
    (scores,) = bootstrap((np.arange(50) < right[:, None]).reshape(1, -1), np.arange(500) // 50, np.zeros(500, int))
    estimate = over_resamples(scores, 10)
    assert estimate.value == pytest.approx(0.72)
    assert estimate.error == pytest.approx(stats.sem(right / 50), rel=0.05)
    balanced = bootstrap(np.array([[1] * 9 + [0, 1, 0]]), np.arange(12) % 2, np.array([0] * 10 + [1, 1]))
    assert balanced[0, 0] == pytest.approx(0.7)
