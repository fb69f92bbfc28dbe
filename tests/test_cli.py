import shutil
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from helpers import cli, custom, in_process, runs_of

from urine_lab.bundle import Bundle


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run seed=1 -m aug=exclude_on", "exclude_one"),
        ("run aug=all,none", "add -m"),
        ("run dataset=custom dataset.root=nowhere", "nowhere is not a folder"),
        ("report nowhere", "nowhere is not a study"),
        ("ui", "holds no study"),
    ],
)
def test_a_mistake_gets_a_short_message(tmp_path, arguments, message):
    output = cli(tmp_path, *arguments.split(), succeeds=False)
    assert message in output and len(output) < 400
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize(
    ("argument", "message"), [("trainer.stpes=5", "no option trainer.stpes"), ("aug=exclude_one", "Add -m")]
)
def test_a_mistake_in_the_settings_gets_a_short_message(tmp_path, argument, message):
    with pytest.raises(SystemExit, match=message) as error:
        in_process(tmp_path, "run", argument)
    assert len(str(error.value)) < 400 and not (tmp_path / "outputs").exists()


def test_paths_patterns_and_mappings_need_no_hydra_quoting(tmp_path):
    given = ["dataset=umid", "dataset.root=2024_01_15", r"dataset.group_pattern=^(P\d{1,2})_", "study=1.10"]
    settings = yaml.safe_load(cli(tmp_path, "run", *given, "dataset.labels={ep:null}", "--cfg", "job"))
    dataset = settings["dataset"]
    assert (settings["study"], dataset["root"], dataset["group_pattern"]) == ("1.10", "2024_01_15", r"^(P\d{1,2})_")
    assert dataset["labels"] == {"missedlabel": None, "ep": None}


def test_a_corrupt_image_is_named_before_training(tmp_path, shapes):
    root = shutil.copytree(shapes, tmp_path / "data")
    (root / "disc/disc1/0.png").write_text("not a picture")
    with pytest.raises(SystemExit, match=r"disc/disc1/0.png \(not an image\)"):
        in_process(tmp_path, "run", *custom(root))
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "urine_lab", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0 and "run" in done.stdout
    assert "torch" not in done.stderr and "pandas" not in done.stderr


def test_a_single_run_learns_is_marked_synthetic_and_its_bundle_repeats_its_predictions(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    output = cli(tmp_path, "run", "trainer.steps=40", "dataset.score_on=coarse", "workdir=work")
    folder = tmp_path / "work/outputs/synthetic-classifier-flips"
    (run,) = runs_of(folder).to_dict("records")
    assert run["test_accuracy"] > 0.6 and run["synthetic"]
    for text in (output, (folder / "report.html").read_text(), (folder / "figures/roc.svg").read_text()):
        assert "synthetic data" in text.lower()

    bundle, (root,) = Bundle(folder), (tmp_path / "work/.cache/synthetic").glob("*/")
    assert len(bundle.classes) == 8
    predictions = pd.read_csv(folder / "runs" / run["run_id"] / "predictions.csv")[::10]
    again = pd.concat(bundle.classify(root / name) for name in predictions["image"])
    assert again.to_numpy() == pytest.approx(predictions.filter(regex="^p_").to_numpy(), abs=1e-3)


@pytest.mark.usefixtures("without_pictures", "without_mlflow")
def test_the_crystal_papers_study_runs_when_shrunken(tmp_path, shapes):
    small = ["aug.use=[zoom]", "aug.n_images=8,16", "trainer.epochs=1", "model.batch_size=8", "model.size=32"]
    in_process(
        tmp_path, "run", "-m", "experiment=nagai2022", *custom(shapes), *small, "trainer.micro_batch=4", "split.index=0"
    )
    grid = pd.read_csv(tmp_path / "outputs/shapes-nagai2022/tables/grid.csv", index_col="aug")
    assert grid.loc[["all", "without_zoom"], ["8", "16"]].notna().all(axis=None)
