import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from urine_lab.core.errors import UserError
from urine_lab.data.splits import TEST, TRAIN, UNUSED, VAL, Scheme, leaking_groups, make_splits, scarce_classes


def scheme(kind="repeated", count=3, seed=0, shares=(6, 1, 3)):
    return Scheme(kind=kind, count=1 if kind == "official" else count, shares=shares, seed=seed, folds=kind == "kfold")


def rows_of(pairs, partition=""):
    rows = pd.DataFrame(pairs, columns=["group", "label"])
    return rows.assign(scored=rows["label"], image=rows["group"], partition=partition)


def pure(groups_per_class, size=3):
    return rows_of(
        [(f"{c}-{g}", f"c{c}") for c, n in enumerate(groups_per_class) for g in range(n) for _ in range(size)]
    )


mixed_groups = st.lists(st.lists(st.sampled_from("abcd"), max_size=6), min_size=8, max_size=25).map(
    lambda groups: rows_of([(f"g{i}", label) for i, labels in enumerate(groups) for label in ["a", *labels]])
)


@given(mixed_groups, st.sampled_from(["repeated", "kfold"]), st.integers(0, 99))
def test_groups_never_span_partitions_and_only_trained_classes_are_scored(rows, kind, seed):
    try:
        splits = make_splits(rows, scheme(kind, seed=seed))
    except UserError:
        pytest.fail("eight groups are enough for a split")
    assert leaking_groups(rows, splits) == 0
    for split in splits:
        assert rows[split != UNUSED].assign(part=split[split != UNUSED]).groupby("group")["part"].nunique().max() == 1
        assert set(rows["label"][split > TRAIN]) <= set(rows["label"][split == TRAIN])
    assert (splits == make_splits(rows, scheme(kind, seed=seed))).all()
    if kind == "kfold":
        tested = (splits == TEST).sum(axis=0)
        assert ((tested == 1) | (splits == UNUSED).any(axis=0)).all()


@given(st.lists(st.integers(3, 30), min_size=2, max_size=6), st.integers(0, 99))
def test_a_class_with_three_groups_is_in_every_partition(groups_per_class, seed):
    rows = pure(groups_per_class)
    for split in make_splits(rows, scheme(seed=seed)):
        assert (pd.crosstab(rows["label"], split).reindex(columns=[TRAIN, VAL, TEST]) > 0).all(axis=None)


def test_shares_are_six_one_three_within_each_class_and_splits_differ():
    rows = pure([20, 30], size=1)
    splits = make_splits(rows, scheme(count=10))
    for split in splits:
        assert pd.crosstab(rows["label"], split).to_numpy().tolist() == [[12, 2, 6], [18, 3, 9]]
    assert len(np.unique(splits, axis=0)) == 10
    assert (make_splits(rows, scheme(count=10, seed=1)) != splits).any()
    assert (make_splits(rows, scheme(count=4)) == splits[:4]).all()


def test_the_papers_rule_splits_a_lone_group_by_image_and_no_other():
    rows = pd.concat([pure([20, 7]), rows_of([("lone", "urate")] * 28)], ignore_index=True)
    splits = make_splits(rows, scheme("nagai"))
    assert pd.crosstab(rows["label"], splits[0]).to_numpy().tolist() == [[36, 6, 18], [12, 3, 6], [17, 3, 8]]
    assert leaking_groups(rows, splits) == 1

    grouped = make_splits(rows, scheme())
    assert leaking_groups(rows, grouped) == 0
    (note,) = scarce_classes(rows, grouped)
    assert "urate" in note and "n/a" in note


def test_a_rare_fine_label_is_still_tested_under_its_coarse_one():
    rows = pure([10, 10, 1])
    rows["scored"] = rows["label"].replace({"c2": "c1"})
    assert ((make_splits(rows, scheme("kfold")) == TEST).sum(axis=0) == 1).all()


def test_random_ignores_groups():
    rows = pure([10, 10], size=10)
    assert leaking_groups(rows, make_splits(rows, scheme("random"))) > 10


def test_official_keeps_the_test_set_and_takes_validation_groups_from_training():
    rows = pure([10, 10])
    rows["partition"] = np.where(rows["group"].str.endswith(("8", "9")), "test", "train")
    (split,) = make_splits(rows, scheme("official"))
    assert ((split == TEST) == (rows["partition"] == "test")).all()
    assert VAL in split and leaking_groups(rows, split[None]) == 0


@pytest.mark.parametrize(
    ("rows", "chosen", "message"),
    [
        (pure([1, 1]), scheme(), "too few"),
        (pure([2, 2]), scheme("kfold", count=5), "split.count=5"),
        (pure([5, 5]), scheme("official"), "split=repeated"),
    ],
)
def test_impossible_splits_are_explained(rows, chosen, message):
    with pytest.raises(UserError, match=message):
        make_splits(rows, chosen)
