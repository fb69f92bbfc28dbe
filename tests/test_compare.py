"""`urine-lab compare`: what differs between studies, and when their scores are paired."""

import json
import shutil

import pandas as pd
import pytest
from helpers import TINY, cli, custom, draw_class_folders, in_process
from scipy import stats

from urine_lab.core.outputs import PaperOutput
from urine_lab.reports.statistics import Estimate, unpaired_difference

pytestmark = [pytest.mark.xdist_group("compare"), pytest.mark.usefixtures("without_pictures", "without_mlflow")]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The arms of `both` are those of `flips` and `plain`, which has a further split."""
    lab = tmp_path_factory.mktemp("compare")
    tiny = ["run", "-m", *custom(draw_class_folders(lab / "crops", mislabelled=0.3)), *TINY, "trainer.workers=1"]
    in_process(lab, *tiny, "aug=flips,none", "split.index=0,1", "study=both")
    in_process(lab, *tiny, "aug=flips", "split.index=0,1", "study=flips")
    in_process(lab, *tiny, "aug=none", "split.index=0,1,2", "study=plain")
    in_process(lab, *tiny, "aug=none", "split.index=0", "split.seed=1", "seed=0,1", "study=other")
    return lab


def edited(lab, target, name="plain", **changes):
    folder = shutil.copytree(lab / "outputs/plain", target)
    study = json.loads((folder / "study.json").read_text())
    study["comparisons"][0] |= changes
    (folder / "study.json").write_text(json.dumps(study | {"name": name}))
    return folder


def test_a_paired_difference_is_that_which_one_study_of_both_arms_gives(lab):
    printed = cli(lab, "compare", "outputs/flips", "outputs/plain", "outputs/other", "--out", "three")
    assert "paired on the 2 test partitions" in printed and "unpaired, since they share no test partition" in printed
    paired, unpaired = pd.read_csv(lab / "three/differences.csv").to_dict("records")
    arm = pd.read_csv(lab / "outputs/both/tables/arms.csv").iloc[1]
    theirs = arm[["difference", "difference_low", "difference_high", "p_holm", "brier", "brier_low"]]
    ours = [paired[name] for name in ("difference", "low", "high", "p_holm", "brier", "brier_low")]
    assert paired["paired"] and paired["brier"] != 0 and ours == pytest.approx(list(theirs), abs=1e-7)

    scores = pd.read_csv(lab / "three/scores.csv").set_index("study")["test"]
    assert scores["plain"] == pd.read_csv(lab / "outputs/plain/tables/arms.csv")["test"][0]
    on_shared_splits = pd.read_csv(lab / "outputs/both/tables/arms.csv")["test"]
    assert [paired["paired_against"], paired["paired_test"]] == pytest.approx(list(on_shared_splits))
    assert not unpaired["paired"] and pd.isna(unpaired["verdict"])
    assert unpaired["difference"] == pytest.approx(scores["other"] - scores["flips"], abs=1e-7)

    settings = pd.read_csv(lab / "three/settings.csv", dtype=str).set_index("setting").drop(columns="kind")
    assert set(settings.index) == {"aug.use", "seed", "split.index", "split.seed"}
    assert list(settings.loc["seed"]) == ["0", "0", "0 | 1"]


def test_arms_of_the_same_name_are_compared_and_equal_runs_are_called_so(lab, tmp_path):
    in_process(lab, "compare", "outputs/both", "outputs/flips", "--out", tmp_path)
    differences = pd.read_csv(tmp_path / "differences.csv").set_index("arm")
    assert list(differences.loc["flips", ["difference", "verdict"]]) == [0, "identical"]
    headlines = pd.read_csv(tmp_path / "scores.csv").query("arm == '(headline)'")["test"]
    assert differences["difference"]["(headline)"] == pytest.approx(headlines.diff().iloc[-1], abs=1e-7)


def test_other_labels_code_and_metrics_are_named(lab, tmp_path):
    relabelled = edited(lab, tmp_path / "a", "=<b>&", data_digest="new", leaky=True)
    rows = pd.read_parquet(relabelled / "plan/crops-1.parquet")
    rows.assign(scored=rows["scored"].to_numpy()[::-1]).to_parquet(relabelled / "plan/crops-1.parquet")
    for path in relabelled.glob("runs/*/record.json"):
        record = json.loads(path.read_text())
        record["identity"]["code"]["my_parts"] = "abc"
        path.write_text(json.dumps(record))
    rescored = edited(lab, tmp_path / "b", metric="accuracy")

    printed = in_process(lab, "compare", "outputs/plain", relabelled, rescored, "--out", tmp_path / "out")
    assert "unpaired, since their images or labels differ" in printed and "crops, LEAKY" in printed
    assert f"'{rescored}' against 'outputs/plain': not compared, since it is scored by accuracy" in printed
    settings = pd.read_csv(tmp_path / "out/settings.csv").set_index("setting")["'=<b>&"]
    assert settings.to_dict() == {"digest": "new", "my_parts (digest)": "abc"}
    page = (tmp_path / "out/report.html").read_text()
    assert "=&lt;b&gt;&amp;" in page and "<b>" not in page


def test_it_needs_two_studies_and_keeps_other_files(lab, tmp_path):
    with pytest.raises(SystemExit, match="Give two or more"):
        in_process(lab, "compare", "outputs/flips")
    assert "Nothing was written" in in_process(lab, "compare", "outputs/flips", "outputs/plain")
    for _ in range(2):
        in_process(lab, "compare", "outputs/flips", "outputs/plain", "--out", tmp_path)
    (tmp_path / "scores.csv").write_text("mine")
    for out in (tmp_path, "outputs/flips"):
        with pytest.raises(SystemExit, match="would be overwritten"):
            in_process(lab, "compare", "outputs/flips", "outputs/plain", "--out", out)
    with pytest.raises(SystemExit, match="holds the results of `compare`"):
        in_process(lab, "paper", "outputs/flips", "--out", tmp_path)
    assert (tmp_path / "scores.csv").read_text() == "mine"


def test_a_folder_of_another_command_a_files_name_and_a_mistyped_study_are_refused(lab, tmp_path):
    with PaperOutput(tmp_path, "paper").writing() as scratch:
        (scratch / "methods.md").write_text("text")
    for other, out, message in (
        ("plain", tmp_path, "holds the results of `paper`"),
        ("plain", "both.csv", "looks like a file"),
        ("plian", "new", "does not exist. The studies here are outputs/both, outputs/flips"),
    ):
        with pytest.raises(SystemExit, match=message):
            in_process(lab, "compare", "outputs/flips", f"outputs/{other}", "--out", out)


def test_an_unpaired_interval_is_welchs():
    samples = [0.9, 0.8, 0.85, 0.7], [0.5, 0.75, 0.6, 0.65, 0.62, 0.7]
    ours = unpaired_difference(*(Estimate(stats.tmean(own), stats.sem(own), len(own) - 1) for own in samples))
    assert ours.interval(-1) == pytest.approx(stats.ttest_ind(*samples, equal_var=False).confidence_interval())
