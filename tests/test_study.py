"""Studies through the real command line, with a real MLflow store and a real browser."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import TINY, cli, command, custom, draw_class_folders, in_process, runs_of, seed_store
from scipy import stats
from services import browser_page, free_port, kill, mirrored, started, statuses, wait_for
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from urine_lab.bundle import Bundle
from urine_lab.tracking.store import store_uri

pytestmark = pytest.mark.xdist_group("study")
AWKWARD = ("<script>alert(1)", "=1+1", "[red]$x_$ é")
METRICS = ["arm", "split", "val_loss", "test_loss", "test_accuracy", "run_id"]


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    root = draw_class_folders(tmp_path_factory.mktemp("data") / "my photos (é)", AWKWARD, mislabelled=0.3)
    sheet = root.parent / "prevalence.csv"
    pd.DataFrame({"class": AWKWARD, "prevalence": [1, 0, 0]}).to_csv(sheet, index=False)
    data = ["dataset=custom", f"dataset.root={root}", f"dataset.prevalence={sheet}"]
    return ["run", "-m", *data, *TINY, "aug=exclude_one", "aug.use=[zoom,greyscale]", "split.index=0,1,2", "study=try"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, arguments):
    workdir = tmp_path_factory.mktemp("work 100%")
    return workdir, cli(workdir, *arguments, env=os.environ | {"MLFLOW_RUN_ID": "inherited"})


@pytest.fixture
def copied(finished, tmp_path):
    for name in ("outputs", ".cache"):
        shutil.copytree(finished[0] / name, tmp_path / name)
    return tmp_path


def test_a_study_leaves_what_the_interface_promises(finished):
    workdir, output = finished
    folder, runs = workdir / "outputs/try", runs_of(workdir / "outputs/try")
    assert "3 arms x 3 splits" in output and "Split by group folder" in output
    assert list(runs["arm"].unique()) == ["all", "without_zoom", "without_greyscale"]
    assert list(runs["status"]) == ["finished"] * 9
    assert sorted(path.name for path in workdir.iterdir()) == [".cache", "mlruns", "outputs"]
    assert [path.parent for path in (workdir / "outputs").rglob("*.safetensors")] == [folder / "model"]
    assert {path.stem for path in folder.glob("figures/*.svg")} >= {"accuracy_loss", "recall", "confusion", "roc"}
    assert len(Bundle(folder).manifest.trained_images) == 72

    splits = pd.read_csv(folder / "splits.csv")
    for _, run in runs.iterrows():
        predictions = pd.read_csv(folder / "runs" / run["run_id"] / "predictions.csv")
        test = predictions[predictions["partition"] == "test"]
        assert set(test["image"]) == set(splits["image"][splits[f"split_{run['split']}"] == "test"])
        assert run["test_accuracy"] == pytest.approx(accuracy_score(test["label"], test["predicted"]))
        assert run["test_balanced_accuracy"] == pytest.approx(balanced_accuracy_score(test["label"], test["predicted"]))
        weighted = test[test["label"] == AWKWARD[0]]
        assert run["test_weighted_accuracy"] == pytest.approx((weighted["predicted"] == AWKWARD[0]).mean())


def test_the_headline_chooses_within_each_split_on_validation(finished):
    workdir, output = finished
    runs, splits = runs_of(workdir / "outputs/try"), pd.read_csv(workdir / "outputs/try/splits.csv")
    ranked = runs.sort_values(["val_balanced_accuracy", "val_loss"], ascending=[False, True])
    scores = ranked.groupby("split")["test_balanced_accuracy"].first()
    groups = sum(splits.groupby(f"split_{index}")["group"].nunique() for index in range(3))
    error = np.sqrt(scores.var() * (1 / 3 + groups["test"] / groups["train"]))
    low, high = np.clip(stats.t.interval(0.95, 2, scores.mean(), error), 0, 1)
    assert f"on new specimens: {scores.mean():.3f} (95% CI {low:.3f} to {high:.3f})" in output


def test_an_operations_effect_is_the_baseline_less_the_arm_without_it(finished):
    folder = finished[0] / "outputs/try"
    effects, means = (
        pd.read_csv(folder / "tables/effects.csv"),
        runs_of(folder).groupby("arm")["test_balanced_accuracy"].mean(),
    )
    assert list(effects["operation"]) == ["zoom", "greyscale"]
    assert list(effects["effect"]) == pytest.approx(
        list(means["all"] - means["without_" + effects["operation"]]), abs=1e-6
    )
    assert (effects["low"] < effects["effect"]).all() and (effects["effect"] < effects["high"]).all()


def test_users_text_stays_text_in_spreadsheets(finished):
    files = list((finished[0] / "outputs").rglob("*.csv"))
    cells = {cell for path in files for cell in pd.read_csv(path, header=None, dtype=str).fillna("").to_numpy().ravel()}
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.startswith("=")]


def test_the_report_is_one_page_that_runs_nothing(finished):
    with browser_page() as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto((finished[0] / "outputs/try/report.html").as_uri())
        assert len([url for url in requested if not url.startswith("data:")]) == 1
        assert page.locator("script").count() == 0
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) > 7 and min(widths) > 0
        for text in (*AWKWARD, "Split by group folder", "Validation favours", "background's colour alone"):
            assert text in page.inner_text("body")


def test_mlflow_mirrors_the_study(finished):
    workdir, _ = finished
    client, runs = mirrored(store_uri(workdir))
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert {item.path for item in client.list_artifacts(parent.info.run_id)} >= {"report.html", "figures", "tables"}
    assert 0 <= parent.data.metrics["headline"] <= 1

    by_name = {run.info.run_name: run for run in runs if run is not parent}
    assert len(by_name) == len(runs) - 1 == 9 + 3
    for _, row in runs_of(workdir / "outputs/try").iterrows():
        run = by_name[f"{row['arm']}, split {row['split']}"]
        assert run.data.metrics["test_accuracy"] == pytest.approx(row["test_accuracy"])
        assert (run.data.params["arm"], run.data.params["model.size"]) == (row["arm"], "32")
    assert [point.step for point in client.get_metric_history(run.info.run_id, "curves/val_accuracy")] == [
        2,
        4,
        6,
        8,
        10,
    ]
    with open(client.download_artifacts(run.info.run_id, "config.yaml")) as file:
        assert yaml.safe_load(file)["aug"]["use"] == ["zoom"]


def test_the_studys_model_is_one_that_mlflow_loads_and_registers(finished, arguments, tmp_path):
    shutil.copy(finished[0] / "mlruns/mlflow.db", tmp_path)
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    (parent,) = [run for run in mirrored(uri)[1] if "mlflow.parentRunId" not in run.data.tags]
    crop = next(Path(arguments[3].removeprefix("dataset.root=")).rglob("*.png"))
    mlflow.set_tracking_uri(uri)
    try:
        mlflow.register_model(f"runs:/{parent.info.run_id}/model", "shapes")
        (row,) = mlflow.pyfunc.load_model("models:/shapes/1").predict([str(crop)]).to_dict("records")
    finally:
        mlflow.set_tracking_uri(None)
    assert not [place for place in sys.path if place.endswith("urine_lab.zip")]
    chances = Bundle(finished[0] / "outputs/try").classify(crop).iloc[0]
    assert (row["label"], row["score"]) == (chances.idxmax(), pytest.approx(chances.max()))


def test_killed_and_started_again_a_study_gives_the_same_metrics(finished, arguments, tmp_path):
    with started(seed_store(tmp_path), *arguments) as study:
        wait_for(lambda: len(list(tmp_path.glob("outputs/try/runs/*/record.json"))) >= 2)
        kill(study)
    assert 2 <= (done := len(list(tmp_path.glob("outputs/try/runs/*/record.json")))) < 9

    assert "Unfinished" in in_process(tmp_path, "report", "outputs/try")
    assert f"{9 - done} to do" in in_process(tmp_path, *arguments)
    pd.testing.assert_frame_equal(
        runs_of(tmp_path / "outputs/try")[METRICS], runs_of(finished[0] / "outputs/try")[METRICS], check_exact=True
    )
    assert [run.info.status for run in mirrored(store_uri(tmp_path))[1]] == ["FINISHED"] * 13

    files = {path: path.stat().st_mtime_ns for path in tmp_path.glob("outputs/try/*/*")}
    assert "0 to do" in in_process(tmp_path, *arguments)
    assert files == {path: path.stat().st_mtime_ns for path in tmp_path.glob("outputs/try/*/*")}


def test_changed_settings_shelve_old_results_and_reuse_only_equal_runs(finished, copied, arguments):
    output = in_process(copied, *arguments, "aug.operations.zoom.max_factor=1.5")
    assert "6 to do" in output
    (earlier,) = (copied / "outputs/_earlier").iterdir()
    old, new = runs_of(earlier), runs_of(copied / "outputs/try")
    assert (earlier / "model/bundle.json").exists()
    assert set(new["arm"][new["run_id"].isin(old["run_id"])]) == {"without_zoom"}
    assert len(list(copied.glob("outputs/try/runs/*"))) == 9


def test_a_failure_is_shown_and_the_rest_goes_on_until_the_same_error_comes_again_and_again(tmp_path, shapes):
    rates = "model.lr=1e30,0.002," + ",".join(f"{factor}e30" for factor in range(2, 9))
    sweep = [*custom(shapes), *TINY, rates, "split.index=0", "trainer.workers=1", "study=s"]
    output = in_process(tmp_path, "run", "-m", *sweep, succeeds=False)
    assert "split 0 failed: FloatingPointError" in output and "Lower model.lr" in output
    assert "failed in the same way" in output
    assert list(runs_of(tmp_path / "outputs/s")["status"]) == ["failed", "finished", *["failed"] * 5]
    kinds = Counter((run.data.tags["kind"], run.info.status) for run in mirrored(store_uri(tmp_path))[1])
    assert (kinds["split", "FAILED"], kinds["split", "FINISHED"], kinds["study", "FAILED"]) == (6, 1, 1)


def test_ctrl_c_stops_cleanly_and_a_second_start_is_refused_meanwhile(tmp_path, shapes):
    endless = ["run", *custom(shapes), *TINY, "trainer.steps=100000", "study=s"]
    # A test run that was started in the background would pass on its deafness to Ctrl-C.
    hear = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    study = subprocess.Popen(command(*endless), cwd=tmp_path, stderr=subprocess.PIPE, process_group=0, preexec_fn=hear)
    try:
        wait_for((tmp_path / "mlruns/mlflow.db").exists)
        with pytest.raises(SystemExit, match="already running"):
            in_process(tmp_path, *endless)
        os.killpg(study.pid, signal.SIGINT)
        _, errors = study.communicate(timeout=60)
    finally:
        study.kill()
    assert study.returncode == 130 and b"Traceback" not in errors
    assert set(statuses(store_uri(tmp_path))) == {"KILLED"}


def test_a_newer_format_is_refused_not_misread(copied):
    path = copied / "outputs/try/study.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(SystemExit, match="newer Urine Lab"):
        in_process(copied, "report", "outputs/try")


def test_a_failing_arm_is_left_out_and_the_report_says_which_model_is_there(copied):
    folder, runs = copied / "outputs/try", runs_of(copied / "outputs/try")
    means = runs.groupby("arm")[["val_balanced_accuracy", "val_loss"]].mean().round(9)
    best = means.sort_values(["val_balanced_accuracy", "val_loss"], ascending=[False, True]).index[0]
    assert f"Saved model: classifier, with the settings of the arm '{best}'" in in_process(copied, "report", folder)
    for run_id in runs.query("arm == @best and split > 0")["run_id"]:
        path = folder / "runs" / run_id / "record.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"status": "failed", "error": "diverged"}))
    output = in_process(copied, "report", folder)
    arms = pd.read_csv(folder / "tables/arms.csv", index_col="arm")
    assert arms["test"].to_dict() == pytest.approx(
        runs.groupby("arm")["test_balanced_accuracy"].mean().drop(best).to_dict()
    )
    assert f"'{best}' on 2 of 3 splits" in output and f"not the chosen one: model/ holds '{best}'" in output


def test_a_failed_connection_does_not_print_its_password(copied, arguments):
    for password in ("s3cret", "s3c/ret#word"):
        output = in_process(copied, *arguments, f"tracking.uri=http://me:{password}@127.0.0.1:{free_port()}")
        stored = (copied / "outputs/try/study.json").read_text()
        assert "MLflow at tracking.uri failed" in output and "s3c" not in output + stored
