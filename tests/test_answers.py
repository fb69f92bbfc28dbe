"""What a study concludes: effects, a screen, replicates and learning curves."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, config, custom, draw_class_folders, in_process, plan
from services import browser_page, mirrored
from sklearn.linear_model import LinearRegression

import urine_lab
from urine_lab.core.errors import UserError
from urine_lab.tracking.store import store_uri

pytestmark = pytest.mark.xdist_group("answers")
METRIC, IDLE = "test_balanced_accuracy", "model.lr=1e-09"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return [*custom(draw_class_folders(tmp_path_factory.mktemp("data") / "shapes", groups=14, mislabelled=0.1)), *TINY]


@pytest.fixture(scope="module")
def screened(tmp_path_factory, data):
    workdir, design = (
        tmp_path_factory.mktemp("screen"),
        ["aug=screen", "aug.use=[zoom,greyscale]", "model.lr=2e-3,1e-9"],
    )
    arguments = ["run", "-m", *data, *design, "split.count=4", "model.validations=1", "study=s"]
    return workdir, arguments, in_process(workdir, *arguments)


def arms_in(folder):
    return {arm["name"]: arm for arm in json.loads((folder / "study.json").read_text())["comparisons"][0]["arms"]}


def test_a_screens_effects_are_those_of_a_regression_on_its_design(screened):
    workdir, _, output = screened
    study, arms = urine_lab.load(workdir / "outputs/s"), arms_in(workdir / "outputs/s")
    assert list(arms) == ["all", "mix_1", "mix_2", "mix_3", "recommended", "recommended_by_split"]
    runs = study.runs[~study.runs["arm"].str.startswith("recommended")]
    used = pd.DataFrame([arms[name]["levels"] for name in runs["arm"]])
    assert list(used[IDLE]) == list(runs["model.lr"] < 1e-6)
    assert list(used["zoom"]) == ["zoom" in arms[name]["config"]["aug"]["use"] for name in runs["arm"]]

    effects = study.effects.set_index("operation")
    assert list(effects.index) == list(used) == ["zoom", "greyscale", IDLE]
    assert list(effects["effect"]) == pytest.approx(LinearRegression().fit(used, runs[METRIC]).coef_, abs=1e-6)
    assert effects["verdict"][IDLE] == "hurts" and f"Hurts: {IDLE}" in output and "runs of 10 steps" in output
    written = pd.read_csv(workdir / "outputs/s/tables/effects.csv")
    assert list(written) == list(study.effects) and list(written["high"]) == pytest.approx(list(effects["high"]))


def test_each_split_recommends_from_its_own_validation_groups(screened):
    folder, output = screened[0] / "outputs/s", screened[2]
    study, arms = urine_lab.load(folder), arms_in(folder)
    design = study.runs[~study.runs["arm"].str.startswith("recommended")]
    for split, runs in design.groupby("split"):
        used = pd.DataFrame([arms[name]["levels"] for name in runs["arm"]])
        helpful = used.columns[LinearRegression().fit(used, runs["val_balanced_brier_skill"]).coef_ > 0]
        own = arms["recommended_by_split"]["split_configs"][str(split)]
        assert own["aug"]["use"] == list(helpful) and own["model"]["lr"] == 0.002
    scores = study.arms.set_index("arm")
    assert scores["val"][study.chosen] == pytest.approx(scores["val"].drop("recommended_by_split").max())
    assert f"the recommended combination scores {scores['test']['recommended_by_split']:.3f}" in output
    assert np.isnan(scores["difference"]["recommended"])


def test_a_finished_screen_trains_nothing_and_its_page_opens_with_the_answer(screened):
    workdir, arguments, _ = screened
    again = in_process(workdir, *arguments)
    assert again.count(", 0 to do") == 2 and "Retraining" not in again
    assert sum(run.data.tags["kind"] == "split" for run in mirrored(store_uri(workdir))[1]) == 24
    with browser_page() as page:
        page.goto((workdir / "outputs/s/report.html").as_uri())
        assert page.inner_text(".verdict p").startswith("Expected balanced accuracy on new specimens")
        assert "average over combinations" in page.inner_text("body")


def test_test_data_changes_no_choice(screened, tmp_path):
    for name in ("outputs", ".cache"):
        shutil.copytree(screened[0] / name, tmp_path / name)
    folder = tmp_path / "outputs/s"
    before = arms_in(folder), urine_lab.load(folder).chosen
    for run in folder.glob("runs/*"):
        rows, record = pd.read_csv(run / "predictions.csv"), json.loads((run / "record.json").read_text())
        tested, chances = rows["partition"] == "test", rows.filter(regex="^p_").columns
        rows.loc[tested, chances] = np.roll(rows.loc[tested, chances], 1, axis=1)
        rows.to_csv(run / "predictions.csv", index=False)
        record["metrics"][METRIC], record["predictions_bytes"] = (1 - record["metrics"][METRIC]) / 4, None
        (run / "record.json").write_text(json.dumps(record))
    output = in_process(tmp_path, *screened[1])
    assert (arms_in(folder), urine_lab.load(folder).chosen) == before
    assert "no better than a guess from the background's colour" in output


def test_seeds_are_averaged_and_a_learning_curve_saves_the_full_arm(tmp_path, data):
    sweep = ["split.train_share=0.2,1", "seed=3,5", "split.count=2", "model.validations=1", "study=s"]
    output = in_process(tmp_path, "run", "-m", *data, *sweep)
    study, full = urine_lab.load(tmp_path / "outputs/s"), "split.train_share=1"
    assert "2 arms x 2 splits x 2 seeds" in output and study.chosen == full
    assert study.runs.groupby("arm")["seed"].agg(sorted).tolist() == [[3, 3, 5, 5]] * 2
    means = study.runs.groupby("arm")[METRIC].mean()
    assert study.arms.set_index("arm")["test"].to_dict() == pytest.approx(means.to_dict())
    assert f"on new specimens: {means[full]:.3f}" in output and "training groups, the balanced accuracy" in output

    curve = pd.read_csv(tmp_path / "outputs/s/tables/learning_curve.csv")
    assert curve["groups"][0] == pytest.approx(curve["groups"][1] / 5, abs=0.5)
    assert curve["gain"][1] == pytest.approx(means[full] - means["split.train_share=0.2"], abs=1e-6)
    logged = [run.data.params["seed"] for run in mirrored(store_uri(tmp_path))[1] if run.data.tags["kind"] == "split"]
    assert sorted(logged) == ["3"] * 4 + ["5"] * 4


def test_a_screen_crosses_options_of_more_values_and_refuses_other_augmentations(tmp_path, data):
    sweep = ["aug=screen", "model.dropout=0,0.1,0.2", "seed=0,1", "split.index=0"]
    (comparison,) = plan(tmp_path, *data, *sweep).study.comparisons
    assert len(comparison.arms) == 36 and {len(arm.all_ids) for arm in comparison.arms} == {2}
    assert {arm.screen for arm in comparison.arms} == {f"all, model.dropout={value}" for value in (0, 0.1, 0.2)}
    for overrides, message in ((["aug=screen,none"], "by itself"), (["aug=screen", "aug.use=[]"], "nothing to vary")):
        with pytest.raises(UserError, match=message):
            plan(tmp_path, *data, *overrides)


@pytest.mark.parametrize(
    ("side", "crops", "classifier", "hybrid"),
    [(30, 500, (64, 16), 98), (257, 800, (96, 16), 224), (600, 500, (160, 32), 224), (600, 50_000, (64, 16), 98)],
)
def test_size_and_depth_follow_from_the_crops_unless_they_are_given(side, crops, classifier, hybrid):
    def sized(*overrides):
        model = config(*overrides).model.sized_for(side, crops)
        return model.size, model.max_stride

    assert sized() == classifier and sized("model.size=200") == (200, 32)
    assert sized("model.max_stride=null") == (classifier[0], None)
    assert config("model=hybrid").model.blocks["network"].sized_for(side, crops).size == hybrid
