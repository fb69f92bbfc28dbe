"""A researcher's own code: it is used, edits of it retrain, and a bundle runs it only when trusted."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from helpers import ROOT, TINY, cli, custom, in_process, plan, planned_run, runs_of, seed_store, train

from urine_lab import UserError
from urine_lab.augment.own_operations import own_operation
from urine_lab.bundle import Bundle
from urine_lab.cli.app import compose_once
from urine_lab.core import code
from urine_lab.inference.export import export
from urine_lab.inference.predict import predict
from urine_lab.tasks.trainer import check_trainer

pytestmark = [pytest.mark.xdist_group("own parts"), pytest.mark.usefixtures("without_pictures", "without_mlflow")]

PARTS = """
from pytorch_lightning import Callback
from torch import nn, ones
from torch.nn import functional


class Net(nn.Sequential):
    def __init__(self, n_classes):
        pooling = nn.AdaptiveAvgPool2d(1), nn.Flatten()
        super().__init__(nn.Conv2d(3, 8, 5, 2), nn.ReLU(), *pooling, nn.Linear(8, n_classes))


class Loss(nn.Module):
    def forward(self, scores, targets):
        return functional.cross_entropy(scores, targets, label_smoothing=0.1)


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(ones(()))

    def forward(self, scores, targets):
        return functional.cross_entropy(scores * self.scale, targets)


class Gamma:
    def __call__(self, image):
        return image**0.8


class Counting(Callback):
    def on_train_batch_end(self, trainer, module, *_):
        module.log("clipped_at", trainer.gradient_clip_val, batch_size=1)
"""
EXPERIMENT = """
# @package _global_
model:
  network: {_target_: my_parts.Net}
  loss: {_target_: my_parts.Loss}
callbacks:
  mine: {_target_: my_parts.Counting}
trainer:
  gradient_clip_val: 0.5
aug:
  use: [flip_random, gamma]
  operations:
    gamma: {_target_: my_parts.Gamma, probability: 0.5}
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = folder / "source"
    for name in ("urine_lab", "hydra_plugins", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {path.relative_to(source).as_posix() for path in source.rglob("*.*")}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, source], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        assert expected <= {name.replace("urine_lab/conf/", "conf/") for name in wheel.namelist()}
        wheel.extractall(folder / "installed")
    return folder / "installed"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_from_a_wheel_own_parts_train_and_only_an_edit_of_training_code_retrains(tmp_path, shapes, installed):
    (tmp_path / "my_conf/experiment").mkdir(parents=True)
    (tmp_path / "my_conf/experiment/mine.yaml").write_text(EXPERIMENT.lstrip())
    (tmp_path / "my_parts.py").write_text(PARTS)
    folder, environment = seed_store(tmp_path) / "outputs/s", os.environ | {"PYTHONPATH": str(installed)}

    def study(*more):
        settings = [*custom(shapes), "model.size=32", "trainer.steps=10", "split.index=0", "study=s", *more]
        command = [sys.executable, "-m", "urine_lab", "run", "-m", "-cd", "my_conf", "experiment=mine", *settings]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return " ".join(done.stdout.split()), runs_of(folder)

    arms = "aug.operations.gamma.probability=0,1"
    _, first = study(arms)
    record = json.loads((folder / "runs" / first["run_id"][0] / "record.json").read_text())
    assert first["val_loss"].nunique() == 2 and record["curves"]["clipped_at"][-1] == [10, 0.5]

    edit(tmp_path / "my_parts.py", "class Loss", "# A comment\nclass Loss")
    edit(installed / "urine_lab/reports/build.py", "\nclass ", "\nA_CHANGE = 1\nclass ")
    output, again = study(arms)
    assert "0 to do" in output and again.equals(first)

    edit(tmp_path / "my_parts.py", "label_smoothing=0.1", "label_smoothing=0.4")
    output, edited = study(arms)
    assert "The code of my_parts has changed" in output and "2 finished runs will be trained again" in output
    assert not set(edited["run_id"]) & set(first["run_id"]) and not edited["val_loss"].equals(first["val_loss"])

    edit(installed / "urine_lab/tasks/classifier/module.py", "return loss", "return -loss")
    output, changed = study(arms)
    assert "The code of Urine Lab has changed" in output and not set(changed["run_id"]) & set(edited["run_id"])


@pytest.fixture
def parts(tmp_path, monkeypatch):
    """The name of a module that no other test has imported."""
    (tmp_path / f"{tmp_path.name}.py").write_text(PARTS)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path.name


def test_an_own_network_needs_trust_and_its_export_does_not(tmp_path, shapes, parts):
    network = f"+model.network._target_={parts}.Net"
    _, folder = train(tmp_path, *custom(shapes), "model.size=32", "trainer.steps=10", network)
    photos = shapes / "disc/disc0"
    with pytest.raises(UserError, match="--trust-code"):
        predict(folder / "model", photos)
    trusted = predict(folder / "model", photos, trust_code=True).rows
    export(folder / "model", tmp_path / "onnx", trust_code=True)

    (tmp_path / f"{parts}.py").unlink()
    assert "--trust-code" in cli(tmp_path, "predict", folder / "model", photos, succeeds=False)
    cli(tmp_path, "predict", "onnx", photos, "--out", "out")
    (exported,) = (pd.read_csv(path) for path in tmp_path.glob("out/particles.csv"))
    assert exported.filter(regex="^p_").to_numpy() == pytest.approx(trusted.filter(regex="^p_").to_numpy(), abs=1e-3)


def test_an_own_loss_alone_needs_no_trust(tmp_path, shapes, parts):
    _, folder = train(tmp_path, *custom(shapes), *TINY, f"+model.loss._target_={parts}.Loss")
    assert Bundle(folder / "model").classify(shapes / "disc/disc0/0.png").sum(axis=None) == pytest.approx(1)


def test_reuse_false_trains_what_another_study_has_finished(tmp_path, shapes):
    study = ["run", "-m", *custom(shapes), *TINY, "split.index=0,1"]
    started = {}
    for name, more in {"a": [], "b": [], "c": ["reuse=false"]}.items():
        in_process(tmp_path, *study, f"study={name}", *more)
        record = min(tmp_path.glob(f"outputs/{name}/runs/*/record.json"))
        started[name] = json.loads(record.read_text())["started"]
    assert started["a"] == started["b"] < started["c"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+model.network._target_=nowhere.Net", "there is no nowhere.py"),
        ("+model.network._target_=torch.nn.Flatten", "must give scores of"),
        pytest.param(
            "+model.loss._target_=torch.nn.MSELoss",
            "cannot pass through",
            marks=pytest.mark.filterwarnings("ignore:Using a target size"),
        ),
        ("+callbacks.b={_target_:urine_lab.tasks.callbacks.BestWeights,monitor:val_loss}", "mode=min"),
        ("+trainer.max_epochs=3", "arms stay paired"),
        ("+trainer.limit_train_batches=3", "all the rows"),
        ("+trainer.gradient_clip=3", "no option trainer.gradient_clip"),
    ],
)
def test_a_part_that_cannot_work_is_refused_before_training(tmp_path, shapes, override, message):
    with pytest.raises(UserError, match=message):
        run = planned_run(tmp_path, *custom(shapes), "model.size=32", override)
        run.task.prepare(run.job, "cpu")
        check_trainer(run.job)


def test_a_logger_changes_no_id(tmp_path, shapes):
    logger = "+trainer.logger={_target_:pytorch_lightning.loggers.CSVLogger,save_dir:RUN_FOLDER}"
    record, folder = train(tmp_path, *custom(shapes), *TINY, logger)
    assert [record.id] == list(plan(tmp_path, *custom(shapes), *TINY, "split.index=0", "trainer=cpu").runs)
    assert "train_loss" in pd.read_csv(next(folder.rglob("metrics.csv")))


def test_the_parameters_of_a_loss_are_trained(tmp_path, shapes, parts):
    run = planned_run(
        tmp_path, *custom(shapes), *TINY, f"+model.loss._target_={parts}.Tempered", "model.weight_decay=0"
    )
    assert run.task.fit(run.job, "cpu").module.loss.scale != 1


@pytest.mark.parametrize(
    "load", ["importlib.import_module('networks.' + name)", "sys.path.insert(0, 'networks'); import small"]
)
def test_code_that_is_loaded_by_name_counts_too(tmp_path, monkeypatch, load):
    (tmp_path / "networks").mkdir()
    (tmp_path / "networks/small.py").write_text("WIDTH = 8")
    (tmp_path / f"{tmp_path.name}.py").write_text(f"import importlib, sys\ndef make(name):\n    {load}")
    monkeypatch.syspath_prepend(tmp_path)

    def in_a_new_process():
        code._read.cache_clear()
        code._code_of_targets.cache_clear()
        return code.code_of_targets([f"{tmp_path.name}.make"])

    first = in_a_new_process()
    monkeypatch.syspath_prepend(tmp_path / "networks")
    assert in_a_new_process() == first
    edit(tmp_path / "networks/small.py", "8", "24")
    assert in_a_new_process() != first


@pytest.mark.parametrize(
    ("name", "arguments", "moves"),
    [
        ("RandomHorizontalFlip", {}, True),
        ("RandomRotation", {"degrees": 90}, True),
        ("RandomErasing", {"p": 1}, False),
        ("ColorJitter", {"brightness": 0.5, "contrast": 0.5}, False),
        ("GaussianBlur", {"kernel_size": 9}, False),
        ("RandomInvert", {}, False),
    ],
)
def test_a_transform_that_would_leave_boxes_behind_is_told_from_one_that_would_not(name, arguments, moves):
    part = {"_target_": f"torchvision.transforms.{name}", "probability": 1, **arguments}
    assert own_operation(part).moves_pixels() == moves


def test_an_own_operation_is_given_on_the_command_line_without_a_plus():
    given = ["aug.operations.c.probability=0.5", "aug.operations.c._target_=my.change"]
    assert compose_once(given).values["aug"]["operations"]["c"] == {"probability": 0.5, "_target_": "my.change"}
