"""The recipes of docs/extending.md, from its own code blocks and shrunken by overrides."""

import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import pandas as pd
import pytest
from helpers import (
    ROOT,
    TINY,
    TINY_DETECTOR,
    blank_pictures,
    cli,
    custom,
    draw_class_folders,
    draw_photos,
    idle_mirror,
    in_process,
    runs_of,
    seed_store,
)
from test_docs import blocks, command_lines

import urine_lab

pytestmark = pytest.mark.xdist_group("extending")
BLOCKS = blocks(ROOT / "docs/extending.md")
SMALL_HYBRID = ["model.blocks.network=null", "model.blocks.size.weight=1"]


def shrunken(words):
    if words[0] != "run":
        return words
    text = " ".join(words)
    data = [] if "dataset=" in text else custom("shapes")
    if "nearest_mean" in text:
        return [*words, "split.index=0"]
    if "forest" in text:
        return [*words, *data, *SMALL_HYBRID]
    if "experiment=mine" in text:
        return [*words, *data, "model.size=32", "trainer.steps=10"]
    return [*words, *data, *TINY, "split.index=0"]


def follow_the_page(folder):
    """What each command has printed. The study with own parts is started as a user starts it."""
    os.chdir(folder)
    blank_pictures().start(), idle_mirror().start()
    # It inherits the folders of earlier tests' commands, which have modules of the same name.
    sys.path[:] = [place for place in sys.path if not os.path.exists(f"{place}/my_parts.py")]
    printed = {}
    for words in (words for language, _, text in BLOCKS if language == "sh" for words in command_lines(text)):
        printed[" ".join(words)] = (cli if "experiment=mine" in words else in_process)(folder, *shrunken(words))

    for study in ("mine", "forest", "nearest"):
        with pytest.raises(SystemExit, match="--trust-code"):
            in_process(folder, "predict", f"outputs/{study}", "new_crops")
        printed[study] = in_process(folder, "predict", f"outputs/{study}", "new_crops", "--trust-code")

    small = {
        "model=classifier": [*custom("shapes"), *TINY],
        "model=retinanet": [*custom("photos"), r"dataset.group_pattern=^P\d+", *TINY_DETECTOR[1:]],
        "model=hybrid": [*custom("shapes"), *SMALL_HYBRID],
    }
    (notebook,) = (text for language, file, text in BLOCKS if language == "python" and not file)
    build, scores = urine_lab.build, {}
    with patch.object(urine_lab, "build", lambda model: build(model, *small[model])):
        exec(notebook, {"print": scores.__setitem__})
    return printed, scores


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = seed_store(tmp_path_factory.mktemp("lab"))
    for _, file, text in BLOCKS:
        if file:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text)
    draw_photos(folder / "photos", 20)
    for name in ("my_crops", "new_crops"):
        (folder / name).mkdir()
    for number, crop in enumerate(sorted(draw_class_folders(folder / "shapes").rglob("*.png"))):
        (folder / f"my_crops/S{number // 3}_{crop.stem}--{crop.parents[1].name}.png").hardlink_to(crop)
    (folder / "new_crops/1.png").hardlink_to(crop)
    return folder


@pytest.fixture(scope="module")
def followed(lab):
    # In an interpreter of its own, so that the page's modules and their cached digests reach no other test
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(follow_the_page, lab).result()


def test_every_recipe_trains_and_predicts(lab, followed):
    for command, output in followed[0].items():
        assert re.search("Report: |Wrote |1 particle in 1 image", output), command
    studies = [runs.parent for runs in lab.glob("outputs/*/runs.csv")]
    assert len(studies) == 4
    assert all(set(runs_of(study)["status"]) == {"finished"} for study in studies)


def test_the_callback_reaches_the_logger_in_the_runs_folder(lab, followed):
    (log,) = lab.glob("outputs/mine/runs/*/lightning_logs/*/metrics.csv")
    assert pd.read_csv(log)["weight_norm"].dropna().nunique() > 1


def test_the_export_needs_neither_the_module_nor_trust(lab, followed, tmp_path):
    assert "1 particle in 1 image" in cli(tmp_path, "predict", lab / "shared_model", lab / "new_crops")


def test_a_plain_trainer_fits_each_module(followed):
    assert set(followed[1]) == {"classifier", "retinanet", "hybrid"}
    assert all(0 <= figures["val_score"] <= 1 for (figures,) in followed[1].values())


def test_no_recipe_edits_the_package():
    assert not [file for _, file, _ in BLOCKS if file.startswith(("urine_lab/", "conf/"))]
