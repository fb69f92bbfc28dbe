"""Small data sets, and the ways in which tests call the product."""

import io
import subprocess
import sys
import tempfile
from contextlib import chdir, nullcontext, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import DEFAULT, patch

import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_dir
from PIL import Image, ImageDraw

from urine_lab.cli import app, main
from urine_lab.core.settings import CONF
from urine_lab.data.crops import crops_of
from urine_lab.data.loading import load_table
from urine_lab.execution import processes
from urine_lab.reports import plotting
from urine_lab.runs.runner import execute
from urine_lab.study.grid import expand
from urine_lab.study.plan import make_plan
from urine_lab.study.screen import in_design
from urine_lab.study.search.candidates import Candidates
from urine_lab.tracking.experiment import _connect
from urine_lab.tracking.mirror import Mirror
from urine_lab.tracking.store import store_folder

ROOT = Path(__file__).parents[1]
# The default network, cut to almost nothing
TINY = ["model.size=32", "model.max_stride=8", "trainer.steps=10", "model.batch_size=8"]
TINY_DETECTOR = [
    "model=retinanet",
    "model.object_size=16",
    "model.max_stride=8",
    "model.channels=16",
    "model.size=64",
    "model.batch_size=8",
]
TINY_AUTO = [
    *("model=auto", "model.folds=2", "model.candidates.frozen_levelled=null", "model.candidates.frozen_turned=null"),
    *("model.candidates.frozen.blocks.network.size=28", "model.candidates.frozen.blocks.network.layers=[0]"),
    *("model.candidates.fine_tuned.size=32", "model.candidates.fine_tuned.max_stride=8"),
    *("model.candidates.fine_tuned.min_steps=15", "model.candidates.fine_tuned.turns=2"),
]
DEVICES = ["cpu", *["cuda:0"] * torch.cuda.is_available()]
CLASSES = ("disc", "ring", "square")


def command(*arguments):
    if arguments[0] == "run":
        return [sys.executable, str(ROOT / "run.py"), *map(str, arguments[1:])]
    return [str(Path(sys.executable).with_name("urine-lab")), *map(str, arguments)]


@cache
def _empty_store():
    with tempfile.TemporaryDirectory() as workdir:
        _connect(None, Path(workdir))
        return (store_folder(Path(workdir)) / "mlflow.db").read_bytes()


def seed_store(workdir):
    """Making MLflow's schema takes a fifth of a small study, so most start from a copy of an empty store."""
    if not (path := store_folder(workdir) / "mlflow.db").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_empty_store())
    return workdir


def cli(workdir, *arguments, succeeds=True, **options):
    """Run the real command in `workdir`, and return all that it printed."""
    done = subprocess.run(command(*arguments), cwd=workdir, capture_output=True, text=True, timeout=600, **options)
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds, output
    assert "Traceback" not in output, output
    return output


def in_process(workdir, *arguments, succeeds=True):
    """The same without a new interpreter, for tests of many commands. An unexpected error raises SystemExit."""
    # One fork server for all commands, which spares each of them the imports
    processes.context.set_forkserver_preload(["urine_lab.execution.preload"])
    with (
        chdir(workdir),
        patch.object(sys, "argv", ["run.py"]),
        patch.object(app, "preloading", nullcontext),
        redirect_stdout(io.StringIO()) as output,
        nullcontext() if succeeds else pytest.raises(SystemExit),
    ):
        main(list(map(str, arguments)))
    return output.getvalue()


def blank_pictures():
    """For tests that look at no figure. They are still built, but rendering them takes a fifth of a small study."""
    return patch.object(plotting, "pictures_of", lambda figures, _: [plotting.Picture(*own[:2], "") for own in figures])


def idle_mirror():
    """For tests that never look at MLflow, which takes a quarter of a small study."""
    return patch.multiple(Mirror, follow=DEFAULT, finish=DEFAULT)


def by_hydra(overrides):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("config", overrides, return_hydra_config=True)


def variants(*overrides):
    return expand(list(map(str, overrides)), by_hydra)


def candidates(workdir, *overrides):
    return Candidates([f"workdir='{workdir}'", *overrides], by_hydra)


def config(*overrides):
    return variants(*overrides)[0].config


def plan(workdir, *overrides):
    return make_plan(in_design(variants(f"workdir='{workdir}'", *overrides)), "", sweep=True)


def custom(root):
    return ["dataset=custom", f"dataset.root='{root}'"]


def table(workdir, *overrides):
    return load_table(config(*overrides).dataset, workdir, workdir / ".cache")


def crops(workdir, *overrides):
    return crops_of(table(workdir, *overrides), config(*overrides).dataset)


def runs_of(folder):
    return pd.read_csv(folder / "runs.csv")


def noise(seed, size=(40, 30)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8))


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def draw_shape(image, shape, box):
    pen = ImageDraw.Draw(image)
    if shape == "square":
        pen.rectangle(box, fill=(40, 40, 90))
    else:
        pen.ellipse(box, fill=(40, 40, 90) if shape == "disc" else None, outline=(40, 40, 90), width=3)


def draw_class_folders(root, names=CLASSES, groups=8, per_group=3, mislabelled=0.0):
    rng = np.random.default_rng(0)
    for shape, name in zip(CLASSES, names, strict=True):
        for group in range(groups):
            light = rng.integers(170, 230, 3)
            for number in range(per_group):
                image = Image.fromarray((light + rng.integers(-8, 8, (48, 48, 3))).astype(np.uint8))
                drawn = rng.choice(CLASSES) if rng.random() < mislabelled else shape
                draw_shape(image, drawn, [*rng.integers(6, 14, 2).tolist(), *rng.integers(34, 42, 2).tolist()])
                save(image, root / name / f"{shape}{group}" / f"{number}.png")
    return root


def draw_photos(root, photos=12):
    """Photos of three shapes each, with a box CSV. Returns its rows."""
    rng, rows = np.random.default_rng(0), []
    for number in range(photos):
        image = Image.fromarray(rng.integers(190, 210, (80, 160, 3), dtype=np.uint8))
        for place, shape in enumerate(rng.permutation(CLASSES)):
            left, top, side = 5 + 50 * place, int(rng.integers(5, 30)), int(rng.integers(24, 40))
            draw_shape(image, shape, [left, top, left + side, top + side])
            rows.append((f"P{number // 2}_{number}.png", left + 0.5, top, left + side, top + side, str(shape)))
        save(image, root / "images" / rows[-1][0])
    boxes = pd.DataFrame(rows, columns=["image", "xmin", "ymin", "xmax", "ymax", "label"])
    boxes.to_csv(root / "boxes.csv", index=False)
    return boxes


def train(workdir, *overrides, device="cpu"):
    """One run in this process. Returns its record and its folder, which has the bundle under model/."""
    run = planned_run(workdir, *overrides, "trainer=cpu" if device == "cpu" else "trainer=gpu")
    run.task.prepare(run.job, device)
    record = execute(run, workdir / run.id, device, workdir / run.id / "model")
    assert record.status == "finished", (workdir / run.id / "traceback.txt").read_text()
    return record, workdir / run.id


def planned_run(workdir, *overrides):
    (run,) = plan(workdir, *overrides, "split.index=0").runs.values()
    return run
