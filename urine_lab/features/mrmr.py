"""Minimum-redundancy maximum-relevance feature selection (Ding and Peng, 2005)."""

from collections.abc import Callable, Iterator
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

CRITERIA = ("MID", "MIQ", "FCD", "FCQ")
_QUANTILES = np.array([0.25, 0.5, 0.75])
# Without a floor, a quotient rewards a nearly constant feature for sharing nothing with the picks.
_MIN_REDUNDANCY = 1e-3
_COPY_TOLERANCE = 1e-9
_BLOCK_VALUES = 2**22  # X is converted a block at a time, never copied whole
_MAX_GRAM_FEATURES = 4096

# Given a feature: its redundancy with every feature, and which of them are copies of it.
Redundancy = Callable[[int], tuple[np.ndarray, np.ndarray]]


def _blocks(length: int, width: int) -> Iterator[slice]:
    step = max(1, _BLOCK_VALUES // width)
    return (slice(start, start + step) for start in range(0, length, step))


def _f_and_correlation(X: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, Redundancy]:
    n_rows, n_features = X.shape
    class_sizes = np.bincount(labels)
    n_classes = len(class_sizes)
    mean = X.mean(axis=0, dtype=np.float64)
    class_sums, squares = np.zeros((n_classes, n_features)), np.zeros(n_features)
    # One Gram matrix is far faster than a pass over X per pick, but on wide data it would dwarf X.
    use_gram = n_features <= max(n_rows, _MAX_GRAM_FEATURES)
    gram = np.zeros((n_features, n_features) if use_gram else 0)
    for rows in _blocks(n_rows, n_features):
        centred = X[rows] - mean
        class_sums += (labels[rows] == np.arange(n_classes)[:, None]) @ centred
        squares += np.einsum("ij,ij->j", centred, centred)
        if use_gram:
            gram += centred.T @ centred
    squares[squares == 0] = 1
    explained = (class_sums**2 / class_sizes[:, None]).sum(axis=0) / squares
    # The floor keeps F finite for a feature that is constant within each class.
    f_statistic = explained / np.maximum(1 - explained, 1e-12) * max(n_rows - n_classes, 1) / (n_classes - 1)
    norms = np.sqrt(squares)
    products = gram if use_gram else X - mean

    def redundancy(feature: int) -> tuple[np.ndarray, np.ndarray]:
        covariance = products[feature] if use_gram else products[:, feature] @ products
        correlation = np.abs(covariance) / (norms * norms[feature])
        return correlation, correlation > 1 - _COPY_TOLERANCE

    return f_statistic, redundancy


def _pack(flags: np.ndarray) -> np.ndarray:
    """Booleans along the last axis, 64 to a word."""
    packed = np.packbits(flags, axis=-1)
    words = np.zeros((*packed.shape[:-1], -(-packed.shape[-1] // 8)), dtype=np.uint64)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words


def _above_quartiles(columns: np.ndarray) -> np.ndarray:
    """(rows, features) -> (3, features, words): the set of rows above each cut, as bits."""
    values = np.ascontiguousarray(columns.T)
    ordered = np.sort(values, axis=1)
    # A cut at the maximum would split nothing, and so hide a feature that is mostly saturated.
    last_below_maximum = np.maximum((ordered < ordered[:, -1:]).sum(axis=1, keepdims=True) - 1, 0)
    positions = np.minimum((_QUANTILES * (len(columns) - 1)).astype(int), last_below_maximum)
    return _pack(values > np.take_along_axis(ordered, positions, axis=1).T[:, :, None])


def _count(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int32)


def _mutual_information(X: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, Redundancy]:
    """Contingency tables by AND and popcount: 3 bits a value, and only the picks' tables are made."""
    n_rows, n_features = X.shape
    above = np.concatenate([_above_quartiles(X[:, part]) for part in _blocks(n_features, n_rows)], axis=1)
    n_above = _count(above)
    entropy = entr(-np.diff(n_above, axis=0, prepend=n_rows, append=0) / n_rows).sum(axis=0)
    entropy_term = entr(np.arange(n_rows + 1) / n_rows)

    def joint_entropy(other_above: np.ndarray) -> np.ndarray:
        # Rows above both cuts, framed by "all rows" and "no row": differencing gives the table's cells.
        counts = np.zeros((len(other_above) + 2, len(above) + 2, n_features), dtype=np.int32)
        counts[0, 0], counts[0, 1:-1], counts[1:-1, 0] = n_rows, n_above, _count(other_above)[:, None]
        for i, j in np.ndindex(len(other_above), len(above)):
            counts[i + 1, j + 1] = _count(above[j] & other_above[i])
        return entropy_term[np.diff(np.diff(counts, axis=0), axis=1)].sum(axis=(0, 1))

    def redundancy(feature: int) -> tuple[np.ndarray, np.ndarray]:
        joint = joint_entropy(above[:, feature])
        shared = entropy + entropy[feature] - joint
        return shared, joint - shared < _COPY_TOLERANCE

    label_entropy = entropy_term[np.bincount(labels)].sum()
    labels_above = _pack(labels > np.arange(labels.max())[:, None])
    return np.maximum(entropy + label_entropy - joint_entropy(labels_above), 0), redundancy


def _pick(relevance: np.ndarray, redundancy: Redundancy, constant: np.ndarray, k: int, quotient: bool) -> np.ndarray:
    picks: list[int] = []
    candidates, total, score = ~constant, np.zeros_like(relevance), relevance
    while len(picks) < k and candidates.any():
        pick = int(np.where(candidates, score, -np.inf).argmax())
        picks.append(pick)
        shared, copies = redundancy(pick)
        # A mean over many picks dilutes the redundancy of a copy, so copies are ruled out explicitly.
        candidates &= ~copies
        candidates[pick] = False
        total += shared
        mean = total / len(picks)
        score = relevance / np.maximum(mean, _MIN_REDUNDANCY) if quotient else relevance - mean
    rest = np.argsort(constant, kind="stable")
    return np.concatenate([np.array(picks, dtype=np.intp), rest[~np.isin(rest, picks)]])[:k]


class MRMR(SelectorMixin, BaseEstimator):
    """Greedily keep `k` features (all, if there are fewer) that predict the class but not each other.

    The first pick is the most relevant feature. Each later one maximises relevance minus (MID, FCD) or
    divided by (MIQ, FCQ) its mean redundancy with the picks so far; the divisor is at least 0.001.

    - FCD, FCQ: relevance is the ANOVA F statistic, redundancy the absolute Pearson correlation.
    - MID, MIQ: both are mutual information, in nats, of features cut at their quartiles into at most four
      bins. The quartiles are observed values (NumPy's method "lower") and a value equal to a cut falls
      below it, so ties share a bin: a mostly empty histogram bin becomes "zero or not". A cut at the
      maximum moves down to the next distinct value.

    Copies of a pick (correlation of +-1, or the same bins) come after all other varying features, and
    constant features come last. Equal scores go to the lowest index.

    After `fit`, `selected_` holds the column indices in pick order, and
    `relevance_` the relevance of every column. `transform` keeps the columns in their input order.
    """

    selected_: np.ndarray

    def __init__(self, k: int = 500, criterion: str = "MIQ") -> None:
        self.k = k
        self.criterion = criterion

    def fit(self, X: ArrayLike, y: ArrayLike) -> "MRMR":
        if self.criterion not in CRITERIA:
            raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}, got {self.criterion!r}")
        if not isinstance(self.k, Integral) or self.k < 1:
            raise ValueError(f"k must be a positive integer, got {self.k!r}")
        features, targets = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(targets)
        classes, labels = np.unique(targets, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("mRMR needs at least two classes, got 1 class")
        measure = _mutual_information if self.criterion.startswith("MI") else _f_and_correlation
        relevance, redundancy = measure(features, labels)
        constant = features.min(axis=0) == features.max(axis=0)
        self.relevance_ = np.where(constant, 0.0, relevance)
        self.selected_ = _pick(self.relevance_, redundancy, constant, self.k, self.criterion.endswith("Q"))
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
