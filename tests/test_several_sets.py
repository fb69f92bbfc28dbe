"""Training on several data sets, leaving a site out, and starting from an earlier model."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    TINY,
    TINY_DETECTOR,
    candidates,
    custom,
    draw_photos,
    in_process,
    plan,
    planned_run,
    save,
    train,
)
from PIL import Image
from safetensors.torch import load_file

from urine_lab.bundle import Bundle
from urine_lab.core.errors import UserError
from urine_lab.data.splits import TEST, TRAIN, VAL
from urine_lab.data.table import CORNERS
from urine_lab.inference.evaluate import evaluate

pytestmark = [pytest.mark.xdist_group("several_sets"), pytest.mark.usefixtures("without_pictures", "without_mlflow")]
BY_PATIENT = r"dataset.group_pattern='^([PQ]\d+)_'"


def draw_lab(root, numbers, *, patients="P", zoom=1, names=None):
    """Some of 48 different photos, two for each patient."""
    boxes = draw_photos(root, 48)
    boxes = boxes[boxes["image"].str.extract(r"_(\d+)", expand=False).astype(int).isin(numbers)]
    photos = {name: Image.open(root / "images" / name).copy() for name in boxes["image"].unique()}
    shutil.rmtree(root / "images")
    for name, photo in photos.items():
        save(photo.resize((photo.width * zoom, photo.height * zoom)), root / "images" / name.replace("P", patients))
    boxes = boxes.assign(image=boxes["image"].str.replace("P", patients), **boxes[CORNERS] * zoom)
    boxes.replace({"label": names or {}}).to_csv(root / "boxes.csv", index=False)
    return root


@pytest.fixture
def labs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw_lab(tmp_path / "north", range(16))
    draw_lab(tmp_path / "2024_01", range(16, 32), patients="Q", zoom=2, names={"disc": "Scheibe", "ring": "RING"})
    return tmp_path


def data_of(workdir, roots, *overrides):
    return plan(workdir, "dataset=custom", f"dataset.root={roots}", *TINY_DETECTOR, *overrides).data[0]


def test_each_site_is_tested_by_a_model_of_the_others_through_the_command(labs):
    (labs / "2024_01/images/notes.txt").write_text("")
    arguments = ["-m", "dataset=custom", "dataset.root=[north, 2024_01]", BY_PATIENT, "dataset.labels={scheibe:disc}"]
    output = " ".join(in_process(labs, "run", *arguments, *TINY, "split=site", "study=s").split())
    assert "split 0 tests 2024_01, split 1 tests north" in output and "2 times as large" in output
    splits = pd.read_csv(labs / "outputs/s/splits.csv")
    assert set(splits["label"]) == {"disc", "ring", "square"} and len(splits) == 96
    for index, site in enumerate(["2024_01", "north"]):
        assert ((splits[f"split_{index}"] == "test") == splits["image"].str.startswith(site)).all()
    page = (labs / "outputs/s/report.html").read_text()
    sites, runs = (pd.read_csv(labs / f"outputs/s/{name}.csv") for name in ("tables/sites", "runs"))
    assert list(sites["site"]) == ["2024_01", "north"] and sites["crops"].sum() == 96
    assert list(sites["test"]) == pytest.approx(list(runs["test_balanced_accuracy"]))
    assert "Each site</h2>" in page and "Split by site" in page and "has moved" not in page
    with pytest.raises(UserError, match=r"Nothing in .* is left to score"):
        evaluate(labs / "outputs/s", labs / "north", independent=True)


def test_each_set_has_its_own_labels_groups_and_scale(labs):
    other = "{root:'2024_01',labels:{Scheibe:disc},pixel_size:0.25,independent:true,site:south}"
    photos = data_of(labs, f"[north,{other}]", BY_PATIENT, "dataset.pixel_size=0.5").samples
    assert photos.trained_classes == ["disc", "ring", "square"]
    assert photos.rows.groupby("site")["group"].nunique().to_dict() == {"north": 8, "south": 16}
    sides = photos.extents(photos.rows.index)["side"].groupby(photos.particles["site"]).median()
    assert sides["north"] == pytest.approx(sides["south"], rel=0.15)
    assert not [note for note in photos.notes if note.kind]
    assert any(
        "north has no box of Scheibe" in note for note in data_of(labs, "[north,'2024_01']", BY_PATIENT).samples.notes
    )


def test_a_patient_or_a_photo_in_two_sets_is_one_group(labs):
    later = draw_lab(labs / "later", range(32, 48))
    boxes = pd.read_csv(later / "boxes.csv")
    for old in boxes["image"].unique():
        (later / "images" / old).rename(later / "images" / f"P{int(old[1:3]) - 16}{old[3:]}")
    boxes.assign(image=[f"P{int(old[1:3]) - 16}{old[3:]}" for old in boxes["image"]]).to_csv(
        later / "boxes.csv", index=False
    )
    assert data_of(labs, "[north,later]", BY_PATIENT).samples.rows["group"].nunique() == 8
    with pytest.raises(UserError, match=r"at several sites.*ids_per_set=true"):
        data_of(labs, "[north,later]", BY_PATIENT, "split=site")
    apart = [BY_PATIENT, "dataset.ids_per_set=true"]
    assert data_of(labs, "[north,later]", *apart, "split=site").assignments.shape == (2, 32)
    shutil.copy(labs / "north/images/P0_0.png", later / "images/P5_42.png")
    assert data_of(labs, "[north,later]", *apart).samples.rows["group"].nunique() == 15


def test_one_sheet_serves_all_sets_unless_a_name_is_ambiguous(labs):
    files = [path.relative_to(labs) for path in sorted(labs.glob("*/images/*.png"))]
    pd.DataFrame({"file": [file.name for file in files], "patient": np.arange(32) % 8}).to_csv("ids.csv", index=False)
    rows = data_of(labs, "[north,'2024_01']", "dataset.metadata=ids.csv").samples.rows
    assert list(rows["own_id"].astype(int)) == list(np.arange(32) % 8) and rows["group"].nunique() == 8
    shutil.copy("north/images/P0_0.png", "2024_01/images")
    with pytest.raises(UserError, match=r"'P0_0\.png' could be"):
        data_of(labs, "[north,'2024_01']", "dataset.metadata=ids.csv")


@pytest.mark.parametrize(
    ("roots", "override", "message"),
    [
        ("[north,north]", "seed=0", "List each set once"),
        ("[]", "seed=0", "at least one folder"),
        ("[north,{format:voc}]", "seed=0", "needs its folder"),
        ("[north,{root:'2024_01',margin:1}]", "seed=0", "cannot have its own margin"),
        ("[north,{root:'2024_01',pixel_size:-1}]", "seed=0", "pixel_size of the set 2024_01 is wrong"),
        ("[north,{root:'2024_01',pixel_size:1}]", "seed=0", "no pixel size for north/"),
        ("[north,'2024_01']", "++dataset.labels={nowhere:disc}", "names 'nowhere'"),
        ("north", "split=site", "needs images from several sites"),
    ],
)
def test_slips_in_a_list_of_sets_are_named(labs, roots, override, message):
    with pytest.raises(UserError, match=message):
        data_of(labs, roots, BY_PATIENT, override)


@pytest.mark.parametrize("model", [TINY, TINY_DETECTOR], ids=["classifier", "detector"])
def test_a_model_is_trained_further_on_other_classes_and_remembers_its_data(labs, model):
    _, first = train(labs / "a", *custom(labs / "north"), BY_PATIENT, *model, "trainer.steps=5")
    new = draw_lab(labs / "new", range(16, 40), names={"disc": "zygote"})
    further = [*custom(new), BY_PATIENT, *model, f"model.weights='{first}'", "trainer.steps=2"]

    run = planned_run(labs / "b", *further)
    old, start = load_file(first / "model/weights.safetensors"), run.task.module(run.job).network.state_dict()
    differing = [name for name in old if not torch.equal(old[name], start[name])]
    assert [name.rpartition(".")[2] for name in sorted(differing)] == ["bias", "weight"]
    for name in differing:  # disc, ring, square have become ring, square, zygote
        assert torch.equal(start[name][0::3], old[name][1::3]) and torch.equal(start[name][1::3], old[name][2::3])
    assert run.id != planned_run(labs / "b", *further[:-2], further[-1]).id

    if model is TINY:
        with pytest.raises(UserError, match=r"Add model\.input=rgb"):
            planned_run(labs / "b", *further, "model.input=levelled")
    else:
        oblong = planned_run(labs / "b", *further, "model.anchor_ratios=[0.5,1,2]")
        biases = oblong.task.module(oblong.job).network.classify[-1].bias
        assert biases[0::3].tolist() == pytest.approx([old["classify.2.bias"][1::3].mean().item()] * 6)

    _, second = train(labs / "b", *further)
    assert Bundle(second).manifest.started_from == first.name
    assert set(Bundle(second).manifest.trained_images) > set(Bundle(first).manifest.trained_images)
    known = json.loads(next(first.glob("plan/trained-ids-*")).read_text())
    assert Bundle(second).knows_ids(pd.Series([*known, "p99"])).tolist() == [*[True] * len(known), False]


def test_what_the_starting_model_has_seen_is_never_scored(labs):
    common = [BY_PATIENT, *TINY_DETECTOR, "trainer.steps=2"]
    in_process(labs, "run", "-m", *custom("north"), *common, "split.index=0", "study=first")
    # Patient 7 is known by the id alone.
    grown = draw_lab(labs / "grown", [*range(14), *range(15, 48)])
    save(Image.open(grown / "images/P7_15.png").point(lambda level: level - 1), grown / "images/P7_15.png")
    further = [*custom(grown), *common, "model.weights=outputs/first"]
    for split in ("repeated", "kfold", "random"):
        data = plan(labs, *further, f"split={split}").data[0]
        seen = data.samples.rows["own_id"].isin([f"p{number}" for number in range(8)]).to_numpy()
        assert (data.assignments[:, seen] == TRAIN).all() and seen.sum() == 15
        assert all({VAL, TEST} <= set(own) for own in data.assignments)
    folds = candidates(labs, *further, "search=retinanet").folds
    assert not any(seen[fold.val].any() for fold in folds) and all(seen[fold.train].sum() == 15 for fold in folds)

    shutil.copytree("outputs/first/model", "shared")
    for overrides, message in (
        ([*custom("north")], "none is left to test on"),
        (["model.weights=shared"], "holds no patient ids"),
        (["model.weights=north"], "holds no model"),
        (["model.channels=24"], "Add model.channels=16"),
    ):
        with pytest.raises(UserError, match=message):
            plan(labs, *further, *overrides)
    with pytest.raises(UserError, match="is a detector"):
        plan(labs, *custom(grown), BY_PATIENT, *TINY, "model.weights=outputs/first")
    _, from_a_copy = train(labs / "c", *further, "model.weights=shared", "dataset.other_patients=true")
    assert Bundle(from_a_copy).knows_ids(pd.Series(["p0"])) is None
    with pytest.raises(UserError, match="new groups at another site"):
        plan(labs, *further, "dataset.root=[north,'2024_01']", "split=site")
    with pytest.raises(SystemExit):
        in_process(labs, "run", *further, "study=first")
    assert Bundle("outputs/first").manifest.started_from is None
