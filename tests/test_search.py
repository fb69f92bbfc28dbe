"""Searches through the real command line, with a real Optuna store."""

import re

import optuna
import pandas as pd
import pytest
import yaml
from helpers import (
    TINY,
    TINY_DETECTOR,
    candidates,
    custom,
    draw_class_folders,
    draw_photos,
    in_process,
    plan,
    runs_of,
    seed_store,
)
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from services import browser_page, kill, mirrored, started, statuses, wait_for

from urine_lab.bundle import Bundle
from urine_lab.core.errors import UserError
from urine_lab.tracking.store import store_uri

pytestmark = pytest.mark.xdist_group("search")
OBJECTIVE = "val_balanced_brier_skill"


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    root = draw_class_folders(tmp_path_factory.mktemp("data") / "shapes", groups=10, mislabelled=0.2)
    # The default learns nothing, so that another trial must win.
    (root.parent / "experiment").mkdir()
    (root.parent / "experiment/stuck.yaml").write_text("# @package _global_\nmodel: {lr: 1.0e-6}")
    space = [
        "experiment=stuck",
        "model.lr=tag(log,interval(1e-6,1e-2))",
        "model.dropout=0,0.2",
        "search.pruner.reduction_factor=2",
    ]
    return [
        "run",
        "-m",
        "-cd",
        root.parent,
        "search=custom",
        *custom(root),
        *TINY,
        *space,
        "search.folds=2",
        "search.n_trials=8",
        "study=s",
    ]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, arguments):
    workdir = tmp_path_factory.mktemp("work 100%")
    return workdir, workdir / "outputs/s", in_process(workdir, *arguments)


def stored_trials(url):
    return optuna.load_study(study_name=None, storage=url).trials


def test_trials_average_their_folds_and_never_see_a_test_group(finished):
    _, folder, _ = finished
    trials, runs, splits = (pd.read_csv(folder / f"{name}.csv") for name in ("trials", "runs", "splits"))
    assert list(trials["trial"]) == list(range(8)) and set(trials["status"]) == {"finished", "pruned"}
    assert trials.loc[0, ["model.lr", "model.dropout", "status"]].tolist() == [1e-6, 0, "finished"]
    tested = set(splits["group"][splits["split_0"] == "test"])

    for trial in trials[trials["status"] == "finished"].itertuples():
        folds = runs[runs["arm"] == f"trial {trial.trial}"]
        assert getattr(trial, OBJECTIVE) == pytest.approx(folds[OBJECTIVE].mean())
        assert trial.val_balanced_accuracy == pytest.approx(folds["val_balanced_accuracy"].mean())
        assert folds["test_accuracy"].isna().all()
        first, second = (
            set(pd.read_csv(folder / "runs" / run / "predictions.csv")["group"]) for run in folds["run_id"]
        )
        assert not first & second and first | second == set(splits["group"]) - tested
    groups = splits["group"]
    assert set(groups[Bundle(folder).knows_ids(groups)]) == set(groups) - tested


def test_the_winner_is_tested_beside_the_default_and_run_py_takes_it(finished, tmp_path):
    _, folder, output = finished
    trials, tested = pd.read_csv(folder / "trials.csv"), runs_of(folder).dropna(subset="test_accuracy")
    best = trials[OBJECTIVE].idxmax()
    assert list(trials["winner"]) == list(trials["trial"] == best)
    assert list(trials[OBJECTIVE].isna()) == list(trials["partial_score"].notna()) == list(trials["status"] == "pruned")
    assert list(tested["arm"]) == ["default", f"winner (trial {best})"]
    assert f"on new specimens: {tested['test_balanced_accuracy'].iloc[1]:.3f}" in output
    assert f"model.lr={trials['model.lr'][best]:.3g}" in output

    assert "tuned_on" in in_process(tmp_path, "run", "-cd", folder, "experiment=winner", "--cfg", "job")
    again = plan(tmp_path, f"hydra.searchpath=['file://{folder}']", "experiment=winner")
    assert list(again.runs) == [tested["run_id"].iloc[1]]


def test_the_winner_on_other_splits_is_marked_leaky_and_groups_can_still_be_changed(finished, tmp_path):
    def planned(*overrides):
        return plan(tmp_path, f"hydra.searchpath=['file://{finished[1]}']", "experiment=winner", *overrides)

    (own,) = planned("aug=exclude_one").study.comparisons
    assert (len(own.arms), own.splits, own.leaky) == (12, [0], False)
    assert "a search chose these settings" in planned("split=repeated").study.comparisons[0].protocol


def test_mlflow_and_the_page_show_the_search(finished):
    workdir, folder, _ = finished
    client, runs = mirrored(store_uri(workdir))
    by_name = {run.info.run_name: run for run in runs}
    trials = pd.read_csv(folder / "trials.csv")
    assert len(runs) == 8 + 2 * 2 + 1 and "RUNNING" not in statuses(store_uri(workdir))
    assert [by_name[f"trial {number}"].data.tags["status"] for number in range(8)] == list(trials["status"])
    parent = by_name["s"].info.run_id
    assert len(client.get_metric_history(parent, "search/best")) == (trials["status"] == "finished").sum()
    pictures = {f"figures/search_{name}.svg" for name in ("history", "importances", "coordinates")}
    assert pictures <= {item.path for item in client.list_artifacts(parent, "figures")}
    with browser_page() as page:
        page.goto((folder / "report.html").as_uri())
        assert "8 of 8 trials ended" in page.inner_text("body") and "0 (default)" in page.inner_text("body")
        assert min(page.evaluate("[...document.images].map(image => image.naturalWidth)")) > 0


STALL = """
import json
import time
from pathlib import Path

from pytorch_lightning import Callback


class Stall(Callback):
    def on_train_start(self, trainer, module):
        folder = Path(__file__).parent
        ended, stalled = folder / "outputs/s/trials.json", folder / "stalled"
        if ended.exists() and len(json.loads(ended.read_text())["trials"]) >= 3 and not stalled.exists():
            stalled.touch()
            time.sleep(600)
"""


def test_a_killed_search_ends_with_exactly_the_total_of_trials_in_any_storage(arguments, tmp_path):
    url, ended = f"sqlite:///{tmp_path}/elsewhere.db", tmp_path / "outputs/s/trials.json"
    (tmp_path / "stalling_once.py").write_text(STALL)
    arguments = [*arguments, "+callbacks.stall._target_=stalling_once.Stall"]
    with started(seed_store(tmp_path), *arguments, f"search.storage={url}") as search:
        wait_for((tmp_path / "stalled").exists)
        kill(search)
    assert "RUNNING" in [trial.state.name for trial in stored_trials(url)]
    assert "Nothing has been tested" in (
        in_process(tmp_path, "report", "outputs/s") and ended.with_name("report.html").read_text()
    )

    in_process(tmp_path, *arguments, f"search.storage={url}", "search.n_trials=9")
    assert [trial.state.name in ("COMPLETE", "PRUNED") for trial in stored_trials(url)] == [True] * 9
    assert len({trial.params["model.lr"] for trial in stored_trials(url)}) == 9
    assert len(statuses(store_uri(tmp_path))) == 9 + 2 * 2 + 1 and "RUNNING" not in statuses(store_uri(tmp_path))


def test_a_failed_trial_ends_nothing_and_two_objectives_give_a_front(tmp_path, shapes):
    grid = ["model.lr=0.002,1e30", "model.size=32,64", "search.sampler._target_=optuna.samplers.RandomSampler"]
    limits = ["search.n_trials=7", "search.folds=2", "search.second_objective=ms_per_image"]
    output = in_process(tmp_path, "run", "-m", "search=custom", *custom(shapes), *TINY, *grid, *limits, "study=s")
    trials = pd.read_csv(tmp_path / "outputs/s/trials.csv")
    assert "failed: FloatingPointError" in output
    assert list(trials["status"] == "failed") == list(trials["model.lr"] > 1)
    assert trials["pareto"][trials["ms_per_image"].idxmin()] and trials["pareto"][trials[OBJECTIVE].idxmax()]
    assert (tmp_path / "outputs/s/figures/search_front.svg").exists()


def test_a_default_that_wins_is_not_tested_against_itself(tmp_path, shapes):
    limits = ["search.n_trials=2", "search.folds=2", "model.lr=interval(1e-9,1e-8)", "study=s"]
    output = in_process(tmp_path, "run", "-m", "search=custom", *custom(shapes), *TINY, *limits)
    assert "the default is the winner" in output and "Saved model" in output
    assert list(pd.read_csv(tmp_path / "outputs/s/tables/arms.csv")["arm"]) == ["default"]


def test_a_detector_is_searched_until_the_time_limit(tmp_path):
    draw_photos(tmp_path / "photos")
    data = [*custom(tmp_path / "photos"), "dataset.independent=true", *TINY_DETECTOR, "trainer.steps=2", "study=s"]
    in_process(
        tmp_path, "run", "-m", "search=retinanet", *data, "search.max_time=1s", "search.folds=2", "search.n_trials=500"
    )
    trials = pd.read_csv(tmp_path / "outputs/s/trials.csv")
    assert len(trials) < 20 and trials["status"][0] == "finished" and Bundle(tmp_path / "outputs/s").detects


def test_the_command_line_changes_adds_and_pins_dimensions(tmp_path, shapes):
    given = ["model.lr=tag(log,interval(0.01,0.1))", "model.dropout=0.1", "model.batch_size=range(8,32,8)"]
    given += [
        "model.hidden=choice([],[64])",
        "model.min_steps=int(interval(50,200))",
        "aug=all,none",
        "trainer.steps=5",
    ]
    search = candidates(tmp_path, *custom(shapes), "search=classifier", *given)
    space = {dimension.key: dimension.distribution for dimension in search.space}
    assert not {"model.dropout", "model.default_epochs"} & set(space) and "model.size" in space
    assert space["model.lr"] == FloatDistribution(0.01, 0.1, log=True)
    assert space["model.batch_size"] == IntDistribution(8, 24, step=8)
    assert space["model.min_steps"] == IntDistribution(50, 200)
    assert space["model.hidden"] == CategoricalDistribution(["[]", "[64]"])
    chosen = search.variant({"model.hidden": "[64]", "aug": "none"}).config
    assert (chosen.model.hidden, chosen.aug.use, chosen.model.dropout, chosen.model.lr) == ((64,), (), 0.1, 0.002)


def test_another_pruner_replaces_the_default_one(tmp_path):
    other = ["search.pruner=null", "search.pruner={_target_:optuna.pruners.MedianPruner}"]
    settings = yaml.safe_load(in_process(tmp_path, "run", "search=classifier", *other, "--cfg", "job"))
    assert settings["search"]["pruner"] == {"_target_": "optuna.pruners.MedianPruner"}


@pytest.mark.parametrize("name", ["classifier", "augmentation", "transfer", "hybrid"])
def test_shipped_spaces_hold_their_defaults(tmp_path, shapes, name):
    search = candidates(tmp_path, *custom(shapes), f"search={name}")
    assert all(dimension.holds(search.defaults[dimension.key]) for dimension in search.space)
    if name == "augmentation":
        assert sum(key.endswith(".probability") for key in search.defaults) == 11


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("split.index=0,1", "split.index cannot be searched"),
        ("seed=range(5)", "seed cannot be searched"),
        ("dataset.margin=interval(0,1)", "dataset.margin cannot be searched"),
        ("model.lrr=interval(0,1)", "no option model.lrr"),
        ("model.dropout=interval(0,2)", "model.dropout=2"),
        ("model.lr=tag(log,interval(0,1))", "not a range that can be searched"),
        ("aug.operations.noise.probability=interval(0,1)", "noise is not in aug.use"),
        ("aug=exclude_one", "describe several arms"),
        ("model=auto", "makes its own choice"),
        ("split=random", "one group in several partitions"),
        ("search.folds=500", "groups are left"),
        ("search=custom", "nothing to vary"),
    ],
)
def test_a_faulty_search_is_refused_before_training(tmp_path, shapes, overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        candidates(tmp_path, *custom(shapes), "search=classifier", overrides)
