"""`predict` and `evaluate`, with each kind of model."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import (
    ROOT,
    TINY,
    TINY_DETECTOR,
    cli,
    custom,
    draw_photos,
    draw_shape,
    in_process,
    noise,
    save,
    table,
    train,
)
from PIL import Image
from scipy import stats
from services import opened, printed_pages

from urine_lab.bundle import Bundle
from urine_lab.core.errors import UserError
from urine_lab.data.images import decode
from urine_lab.data.table import CORNERS
from urine_lab.inference.calibrate import calibrate
from urine_lab.inference.choosing import greedy_order
from urine_lab.inference.evaluate import evaluate
from urine_lab.inference.export import export
from urine_lab.inference.model import Model
from urine_lab.inference.optics import survey
from urine_lab.inference.predict import predict
from urine_lab.inference.scale_evidence import best_step
from urine_lab.inference.specimens import count_interval
from urine_lab.inference.validate import validate
from urine_lab.runs.second_look import are_parts, large_particles

pytestmark = pytest.mark.xdist_group("inference")
NAMES = {"disc": "<script>", "ring": "=1+1"}
HYBRID = ["model=hybrid_paper", "model.blocks.network=null", "model.blocks.lbp.size=32", "model.blocks.lbp.cell=16"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Photos with boxes, and the sheet of their patients."""
    root = tmp_path_factory.mktemp("lab") / "photos"
    boxes = draw_photos(root, 24).replace({"label": NAMES})
    boxes.to_csv(root / "boxes.csv", index=False)
    patients = boxes["image"].str.split("_").str[0]
    sheet = pd.DataFrame({"file": boxes["image"], "patient": patients, "pixel size": 0.5})
    sheet.assign(site=np.where(boxes.index % 6 < 3, "north", "south")).to_csv(root.parent / "sheet.csv", index=False)
    return root, root.parent / "sheet.csv"


def trained_on(lab, factory, *overrides):
    return train(factory.mktemp("work"), *custom(lab[0]), f"dataset.metadata='{lab[1]}'", *overrides)


@pytest.fixture(scope="module")
def detector(lab, tmp_path_factory):
    return trained_on(lab, tmp_path_factory, *TINY_DETECTOR, "trainer.steps=150")


@pytest.fixture(scope="module")
def classifier(lab, tmp_path_factory):
    return trained_on(lab, tmp_path_factory, *TINY, "trainer.steps=40", "dataset.labels={square:block}")


def field(*shapes, side=30):
    photo = Image.fromarray(np.random.default_rng(len(shapes)).integers(190, 210, (80, 240, 3), dtype=np.uint8))
    for place, shape in enumerate(shapes):
        draw_shape(photo, shape, [10 + 55 * place, 20, 10 + 55 * place + side, 20 + side])
    return photo


def test_specimens_are_counted_with_their_empty_fields_and_a_bad_photo_loses_nothing(detector, tmp_path):
    for name, shapes in {"=A/1": ["square"] * 3, "=A/2": [], "=A/3": ["square", "disc"], "B é/1": ["ring"]}.items():
        save(field(*shapes), tmp_path / f"new/{name}.PNG")
    (tmp_path / "new/B é/2.jpg").write_text("no picture")
    (tmp_path / "grades.csv").write_text("Our grades\nClass;Per HPF;Grade\nSQUARE;0;-\nsquare;1,5;1+\nsquare;900;2+\n")
    options = ["--pixel-size", "0.5", "--field-number", "20", "--grades", "grades.csv", "--voc", "--out", "out"]
    output = cli(tmp_path, "predict", detector[1], "new", *options, succeeds=False)
    assert "B é/2.jpg (not an image)" in output and "6 particles in 4 images" in output

    specimens = pd.read_csv(tmp_path / "out/specimens.csv").set_index(["specimen", "label"])
    squares = specimens.loc["'=A", "square"]
    assert squares[["fields", "total", "min", "max", "grade"]].tolist() == [3, 4, 0, 3, "1+"]
    assert squares["per_hpf"] == pytest.approx(4 / 3 * np.pi * 250**2 / (120 * 40))
    assert specimens.loc["B é", ["fields", "total"]].to_numpy().tolist() == [[1, 0], [1, 1], [1, 0]]
    for path in tmp_path.glob("out/*.csv"):
        assert not re.search(r'(^|,)"?=', path.read_text(), re.M)

    shutil.copytree(tmp_path / "new", tmp_path / "out/voc", dirs_exist_ok=True)
    with pytest.raises(UserError, match="4 files of predictions that no person has saved"):
        table(tmp_path, *custom(tmp_path / "out/voc"), "dataset.independent=true")
    for path in tmp_path.glob("out/voc/*/*.xml"):
        ElementTree.parse(path).write(path)
    again = table(tmp_path, *custom(tmp_path / "out/voc"), "dataset.independent=true")
    particles = pd.read_csv(tmp_path / "out/particles.csv").sort_values(["image", "xmin"])
    assert len(again.images) == 4
    np.testing.assert_allclose(again.objects[CORNERS], particles[CORNERS], atol=0.51)
    with pytest.raises(UserError, match="may hold your corrections"):
        predict(detector[1], tmp_path / "new", tmp_path / "out", voc=True)


def test_a_detector_repeats_its_runs_predictions_and_scores(detector, lab, tmp_path):
    record, folder = detector
    own = pd.read_csv(folder / "predictions.csv").query("partition == 'test' and outcome != 'missed'")
    kept = own[own["score"] >= own["label"].str.lstrip("'").map(record.thresholds)]
    predict(folder, [lab[0] / name for name in own["image"].unique()], tmp_path / "predicted", metadata=lab[1])
    particles = pd.read_csv(tmp_path / "predicted/particles.csv")
    assert list(particles["label"]) == list(kept["label"]) and particles["specimen"].str.fullmatch(r"P\d+").all()
    np.testing.assert_allclose(particles[[*CORNERS, "score"]], kept[[*CORNERS, "score"]], atol=0.02)

    output = in_process(tmp_path, "evaluate", folder, lab[0], "--metadata", lab[1], "--out", "scores")
    assert f"Left out {24 - own['image'].nunique()} images of" in output
    metrics = pd.read_csv(tmp_path / "scores/metrics.csv", index_col="site")
    assert list(metrics.index) == ["(all)", "north", "south"] and (metrics["low"] < metrics["high"]).all()
    for name in ("map50", "map", "precision", "recall", "count_error", "li2020_score"):
        assert metrics[name]["(all)"] == pytest.approx(record.metrics[f"test_{name}"], abs=1e-3)
    assert pd.read_csv(tmp_path / "scores/specimens.csv")["true"].sum() == 3 * own["image"].nunique()
    assert "&lt;script&gt;" in (page := (tmp_path / "scores/report.html").read_text()) and "<script>" not in page


@pytest.mark.parametrize("model", [TINY, HYBRID])
def test_a_classifier_repeats_its_runs_predictions_and_scores(shapes, tmp_path, model):
    record, folder = train(tmp_path, *custom(shapes), *model)
    own = pd.read_csv(folder / "predictions.csv").query("partition == 'test'").set_index("image")
    result = predict(folder, shapes, tmp_path / "predicted")
    particles = pd.read_csv(tmp_path / "predicted/particles.csv", index_col="image", dtype={"flag": str}).loc[own.index]
    assert list(particles["label"]) == list(own["predicted"])
    np.testing.assert_allclose(particles["score"], own.filter(regex="^p_").max(axis=1), atol=0.005)
    assert list(particles["flag"].str.contains("low score", na=False)) == list(particles["score"] < 0.8)
    assert result.specimens.groupby("specimen")["total"].sum().tolist() == [3] * 24

    scores = evaluate(folder, shapes, tmp_path / "scores")
    assert scores.metrics["images"][0] == len(own)
    assert scores.metrics["balanced_accuracy"][0] == pytest.approx(record.metrics["test_balanced_accuracy"])
    with pytest.raises(UserError, match=r"(?s)is a whole field.*model=retinanet.*--classifier"):
        predict(folder, save(noise(0, (640, 480)), tmp_path / "field.png"), tmp_path / "refused")
    assert not list((tmp_path / "refused").iterdir())
    mixed = predict(folder, [tmp_path / "field.png", shapes / "disc"], tmp_path / "mixed")
    assert mixed.particles == 24 and list(mixed.unreadable.values()) == ["a whole field, not a crop"]


def test_a_classifier_of_boxes_is_scored_on_boxes_and_names_classes_that_it_never_saw(classifier, lab, tmp_path):
    record, folder = classifier
    mapped = evaluate(folder, lab[0], tmp_path / "a", metadata=lab[1], labels={"Square": "BLOCK"})
    assert mapped.metrics["accuracy"][0] == pytest.approx(record.metrics["test_accuracy"])
    unmapped = evaluate(folder, lab[0], tmp_path / "b", metadata=lab[1])
    assert re.search(r"never saw these classes, which are not scored: \d+ square", unmapped.notes[-1])
    assert unmapped.per_class.set_index("class")["recall"].isna().to_dict() == {"<script>": 0, "=1+1": 0, "block": 1}


def test_a_classifier_renames_a_detectors_boxes(detector, classifier, lab, tmp_path):
    model = Model(detector[1], classifier[1], relabel="Square")
    for at, shapes in enumerate([["square", "disc"], []]):
        save(field(*shapes), tmp_path / f"new/{at}.png")
    predict(model, tmp_path / "new", tmp_path / "out")
    particles = pd.read_csv(tmp_path / "out/particles.csv").sort_values("xmin")
    assert particles[["label", "detected_as"]].to_numpy().tolist() == [["block", "square"], ["<script>", "<script>"]]
    assert particles["class_score"].notna().tolist() == [True, False]
    scores = evaluate(model, lab[0], tmp_path / "scores", metadata=lab[1], labels={"square": "block"})
    assert scores.per_class.set_index("class")["ap50"]["block"] > 0.9


def test_photos_of_another_scale_are_rescaled_and_odd_particles_flagged(detector, tmp_path):
    def flags(photo, **options):
        predict(detector[1], save(photo, tmp_path / "photo.png"), tmp_path / "out", **options)
        return pd.read_csv(tmp_path / "out/particles.csv", na_filter=False)["flag"].str.contains("unlike").tolist()

    usual = field("disc", "square")
    assert flags(usual) == flags(usual.resize((720, 240)), pixel_size=0.5 / 3) == [False, False]
    assert flags(Image.fromarray(np.array(usual) + np.array([40, 0, 0], np.uint8))) == [True, True]


def test_known_patients_are_left_out_even_with_new_photos(detector, lab, tmp_path):
    boxes = draw_photos(tmp_path / "other", 24).replace({"label": NAMES})
    boxes.to_csv(tmp_path / "other/boxes.csv", index=False)
    for path in (tmp_path / "other/images").iterdir():
        Image.open(path).point(lambda value: value + 1).save(path)

    def images(**options):
        scores = evaluate(detector[1], tmp_path / "other", tmp_path / "out", group_pattern=r"^(p\d+)", **options)
        return scores.metrics["images"][0]

    assert images() == 24 - len(Model(detector[1]).bundle.manifest.trained_images)
    assert images(other_patients=True) == 24


def test_a_bundle_of_the_first_release_predicts_and_says_what_it_cannot(classifier, shapes, tmp_path):
    folder = shutil.copytree(classifier[1] / "model", tmp_path / "old")
    manifest = json.loads((folder / "bundle.json").read_text())
    newer = ("thresholds", "trusted_score", "appearance", "field_side", "exported")
    (folder / "bundle.json").write_text(json.dumps({key: manifest[key] for key in manifest if key not in newer}))
    result = predict(folder, shapes / "disc", tmp_path / "out")
    assert result.particles == 24 and "cannot flag" in " ".join(result.cautions)


def test_an_exported_detector_agrees_and_runs_without_pytorch(detector, tmp_path):
    in_process(tmp_path, "export", detector[1], "--out", "onnx")
    photos = {"usual": field("disc", "square", "ring"), "empty": field(), "tiny": noise(0, (9, 7))}
    photos["large"] = Image.fromarray(np.tile(np.array(photos["usual"]), (4, 10, 1)))
    for name, photo in photos.items():
        save(photo, tmp_path / f"new/{name}.png")
    arguments = [sys.executable, "-X", "importtime", "-m", "urine_lab", "predict", "onnx", "new", "--out", "theirs"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and " torch" not in done.stderr, done.stderr[-2000:]

    predict(detector[1], tmp_path / "new", tmp_path / "ours")
    ours, theirs = (pd.read_csv(tmp_path / name / "particles.csv") for name in ("ours", "theirs"))
    ours, theirs = (
        rows.iloc[np.lexsort((rows["ymin"] // 80, rows["xmin"] // 55, rows["image"]))] for rows in (ours, theirs)
    )
    assert list(ours["label"]) == list(theirs["label"]) and len(ours) > 100
    np.testing.assert_allclose(ours["score"], theirs["score"], atol=1e-3)
    np.testing.assert_allclose(ours[CORNERS], theirs[CORNERS], atol=0.1)
    assert str(ROOT).encode() not in (tmp_path / "onnx/network.onnx").read_bytes()


@pytest.mark.parametrize(
    "model",
    [
        [*TINY, "model.input=grey"],
        ["model=hybrid", "model.blocks.network.size=28", "model.blocks.network.layers=[0]"],
        HYBRID,
    ],
)
def test_an_exported_classifier_agrees(lab, tmp_path_factory, tmp_path, model):
    _, folder = trained_on(lab, tmp_path_factory, *model)
    export(folder, tmp_path / "onnx")
    for boxes in ([(10, 20, 40, 50)], [(10, 20, 40, 50), (60, 15, 99, 55), (120, 20, 150, 50)]):
        ours, theirs = (Bundle(place).classify(field("disc", "ring"), boxes) for place in (folder, tmp_path / "onnx"))
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
    with pytest.raises(UserError, match="is not empty"):
        export(folder, tmp_path / "onnx")


def test_count_intervals_are_poissons_and_widen_for_clumps():
    low, high = count_interval(np.array([3, 3, 4]))
    assert [stats.poisson.sf(9, 3 * low), stats.poisson.cdf(10, 3 * high)] == pytest.approx([0.025, 0.025])
    assert count_interval(np.zeros(10)) == (0, pytest.approx(-np.log(0.025) / 10))
    clumped = np.random.default_rng(0).negative_binomial(2, 0.25, (1000, 20))
    assert np.mean([low < 6 < high for low, high in map(count_interval, clumped)]) > 0.91


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field_number": 22}, "needs the pixel size"),
        ({"min_score": 0.5}, "change only pre-labels"),
        ({"coco": True, "labels": {"sqare": "a"}}, "the model's classes are"),
        ({"pixel_size": 25}, "Check the value and its unit"),
        ({"group_pattern": "^X"}, "finds nothing in the name"),
        ({"group_pattern": "("}, "not a regular expression"),
        ({"grades": "class,per field,grade\ncast,1,+"}, "line 2: 'cast' is not one of"),
        ({"grades": "class,per hpf,grade\nsquare,1,+"}, "needs --field-number"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(detector, lab, tmp_path, options, message):
    if "grades" in options:
        (tmp_path / "grades.csv").write_text(options["grades"])
        options = {"grades": tmp_path / "grades.csv"}
    with pytest.raises(UserError, match=re.escape(message)):
        predict(detector[1], lab[0], tmp_path / "out", **options)
    assert not list(tmp_path.glob("out/*"))


def test_other_results_are_not_overwritten_and_missing_groups_are_asked_for_in_flags(detector, lab, tmp_path):
    (tmp_path / "report.html").write_text("a study's")
    with pytest.raises(UserError, match="holds other results"):
        predict(detector[1], lab[0], tmp_path)
    output = cli(tmp_path, "evaluate", detector[1], lab[0], "--out", "scores", succeeds=False)
    assert "--metadata patients.xlsx" in output and "--independent" in output and "dataset." not in output


def test_every_folder_page_and_file_is_accounted_for(detector, tmp_path):
    save(field("disc"), tmp_path / "new/007/a.png")
    save(field("disc", "ring"), tmp_path / "new/7/a.tif", save_all=True, append_images=[field(), field("square")])
    shutil.copy(tmp_path / "new/007/a.png", os.fsencode(tmp_path) + b"/new/007/\xe9.png")
    (tmp_path / "new/8").mkdir()
    result = predict(detector[1], tmp_path / "new", tmp_path / "out")
    counts = result.specimens.groupby("specimen").agg({"fields": "max", "total": "sum"})
    assert counts.to_dict("index") == {"007": {"fields": 1, "total": 1}, "7": {"fields": 3, "total": 3}}
    assert "have no counts: 8." in " ".join(result.cautions) and list(result.unreadable) == [r"007/\xe9.png"]
    assert set(pd.read_csv(tmp_path / "out/particles.csv")["image"]) == {"007/a.png", "7/a.tif#1", "7/a.tif#3"}


def test_deep_photos_are_scaled_by_their_camera_and_sized_by_their_tags(detector, tmp_path):
    def particles(name, *photos, **options):
        (tmp_path / name).mkdir()
        for at, values in enumerate(photos):
            tifffile.imwrite(tmp_path / name / f"{at}.tif", values, **options)
        predict(detector[1], tmp_path / name, tmp_path / "out")
        return pd.read_csv(tmp_path / "out/particles.csv").drop(columns="specimen")

    plain = [np.array(field("disc", "ring")), np.array(field("square")) // 5]
    twelve = [np.rint(values * (4095 / 255)).astype(np.uint16) for values in plain]
    plain[0][0, 0], twelve[0][0, 0] = 255, 65535
    pd.testing.assert_frame_equal(particles("twelve", *twelve), particles("eight", *plain))
    large = np.array(field("disc", "ring").resize((720, 240)))
    tagged = particles("tagged", large, imagej=True, resolution=(6, 6), metadata={"unit": "um"})
    assert len(tagged) == 2 and (tagged["xmax"] - tagged["xmin"]).between(80, 100).all()


def edited(model, target, **changes):
    manifest = json.loads((shutil.copytree(model / "model", target) / "bundle.json").read_text()) | changes
    (target / "bundle.json").write_text(json.dumps({key: value for key, value in manifest.items() if value != "gone"}))
    return target


def test_a_grade_is_withheld_for_a_class_that_the_model_does_not_find(detector, tmp_path):
    (tmp_path / "grades.csv").write_text("class,per field,grade\nsquare,0,normal\n<script>,0,normal\n=1+1,0,normal")
    figures = {
        "square": {"recall": 0, "precision": 0, "support": 9},
        "=1+1": {"recall": 1, "precision": 0.8, "support": 9},
    }
    model = edited(detector[1], tmp_path / "model", validated=figures)
    result = predict(model, save(field(), tmp_path / "a.png"), tmp_path / "out", grades=tmp_path / "grades.csv")
    rows = result.specimens.set_index("label")
    assert rows["grade"].to_dict() == {"square": "withheld", "<script>": "withheld", "=1+1": "normal"}
    assert list(rows.loc["=1+1", ["val_recall", "val_precision"]]) == [1, 0.8]
    assert Model(detector[1]).validated()["recall"].to_dict() == detector[0].per_class["val"]["recall"]


def test_a_bundle_of_0_2_still_stretches_its_crops(shapes, tmp_path):
    _, folder = train(tmp_path, *custom(shapes), *TINY)
    old = Bundle(
        edited(folder, tmp_path / "old", stretched="gone", cameras="gone", validated="gone", trained_groups=[])
    )
    oblong = decode(next(shapes.rglob("*.png"))).resize((96, 48))
    square = oblong.resize((48, 48), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(old.classify(oblong), Bundle(folder).classify(square), atol=1e-6)
    assert np.abs(old.classify(oblong) - Bundle(folder).classify(oblong)).to_numpy().max() > 1e-3


def test_evaluate_lists_the_boxes_that_it_counts_and_compares_sites_on_the_same_classes(detector, lab, tmp_path):
    boxes, sheet = pd.read_csv(lab[0] / "boxes.csv"), pd.read_csv(lab[1])
    root = shutil.copytree(lab[0], tmp_path / "photos")
    boxes[(sheet["site"] == "north") | (boxes["label"] != "square")].to_csv(root / "boxes.csv", index=False)
    result = evaluate(detector[1], root, tmp_path / "out", metadata=lab[1])
    outcomes = pd.read_csv(tmp_path / "out/predictions.csv")["outcome"].value_counts()
    totals = result.specimens[["true", "predicted", "right"]].sum()
    assert outcomes["false"] == totals["predicted"] - totals["right"] > 0 and outcomes["hit"] == totals["right"]
    with opened(tmp_path / "out/report.html") as page:
        false = page.locator("h3:has-text('square:'):has-text('false') + .gallery .close-up rect")
        assert false.count() == outcomes["false"] and page.locator(".overlay .legend:has-text('false (1)')").count()
        assert len(printed_pages(page)) > 0
    shared = result.per_site[result.per_site["class"] != "square"].groupby("site")["ap50"].mean()
    assert list(result.metrics["map50"][1:]) == pytest.approx(list(shared)) and list(result.metrics["classes"]) == [
        3,
        2,
        2,
    ]
    with pytest.raises(UserError, match="the model has no class 'sqare'"):
        evaluate(detector[1], root, tmp_path / "out", metadata=lab[1], labels={"square": "sqare"})


@pytest.mark.parametrize("ids", [None, ["0123456789abcdef"]], ids=["new", "0.2.0"])
def test_a_shared_bundle_holds_no_ids_and_evaluate_asks_about_them(classifier, lab, tmp_path, ids):
    export(edited(classifier[1], tmp_path / "model", trained_groups=ids), tmp_path / "shared/onnx")
    assert not json.loads((tmp_path / "shared/onnx/bundle.json").read_text())["trained_groups"]
    with pytest.raises(UserError, match="add --other-patients"):
        evaluate(tmp_path / "shared/onnx", lab[0], tmp_path / "out", metadata=lab[1])
    result = evaluate(tmp_path / "shared/onnx", lab[0], tmp_path / "out", metadata=lab[1], other_patients=True)
    assert result.metrics["images"][0] == 24 - len(Bundle(classifier[1]).manifest.trained_images)


def test_the_page_shows_any_specimen_photo_and_flag_and_prints_a_specimen_on_one_sheet(detector, tmp_path):
    odd = Image.fromarray(np.tile(np.array(field("disc", "ring")) + np.array([40, 0, 0], np.uint8), (4, 4, 1)))
    at_the_edge = field("square", "ring").crop((0, 17, 100, 80))
    for name, photo in {"A/1": field("disc"), "B é&#/1": odd, "B é&#/2": field(), "B é&#/3": at_the_edge}.items():
        save(photo, tmp_path / f"new/{name}.tif")
    (tmp_path / "grades.csv").write_text("class,per field,grade\n<script>,0,+/-\n<script>,2,++")
    predict(
        detector[1], tmp_path / "new", tmp_path / "out", pixel_size=0.5, field_number=20, grades=tmp_path / "grades.csv"
    )
    assert list(pd.read_csv(tmp_path / "out/specimens.csv")["grade"].dropna()) == ["+/-", "++"]
    particles = pd.read_csv(tmp_path / "out/particles.csv").query("specimen != 'A'")

    with opened(shutil.move(tmp_path / "out", tmp_path / "moved") / "report.html") as page:
        assert len(printed_pages(page)) == 1
        page.select_option("#specimen", "B é&#")
        page.wait_for_selector("#sheet")
        assert page.locator("#flagged figure").count() == particles["flag"].count() > 24
        assert page.locator("#photo option").all_inner_texts()[1] == "B é&#/2.tif: empty"
        (sheet,) = printed_pages(page)
        assert all(text in sheet for text in ("B é&#", "++", detector[0].id, str(date.today())))

        for index, boxes in ((1, 0), (2, 2)):
            page.select_option("#photo", index=index)
            page.wait_for_function("document.querySelector('#viewer img').naturalWidth")
            assert page.locator("#viewer rect").count() == boxes
        view = page.locator("#viewer .view").bounding_box()
        for name in (name.bounding_box() for name in page.locator("#viewer text").all()):
            assert name["height"] >= 12 and name["y"] >= view["y"]
            assert name["x"] + name["width"] <= view["x"] + view["width"]
        before = page.locator("#viewer rect").first.bounding_box()["width"]
        page.get_by_label("Zoom in").click()
        assert page.locator("#viewer rect").first.bounding_box()["width"] == pytest.approx(2 * before, rel=0.05)

        page.locator("#flagged button").first.click()
        assert page.locator("#viewer rect[stroke-width='4']").count() == 1 and page.input_value("#photo") == "0"
        assert "<script>?" in page.locator("#viewer text").all_text_contents()
        page.go_back()
        page.wait_for_selector("#overview")


@pytest.mark.parametrize("layout", ["voc", "coco", "yolo"])
def test_prelabels_are_renamed_and_cut_and_count_as_labels_only_once_saved(detector, tmp_path, layout):
    for name, shapes in {"A/1": ["square", "disc", "ring"], "B/1": ["ring", "square"]}.items():
        save(field(*shapes), tmp_path / f"new/{name}.png")
    plain = predict(detector[1], tmp_path / "new").rows
    least = plain["score"][plain["label"] != "<script>"].sort_values().iloc[:2].mean()
    options = [f"--{layout}", "--label-studio", "--labels", "SQUARE=blöck", "<script>=", "--min-score", least]
    in_process(tmp_path, "predict", detector[1], "new", "--out", "new/out", *options)
    assert len(pd.read_csv(tmp_path / "new/out/particles.csv")) == len(plain)
    expected = plain[(plain["score"] > least) & (plain["label"] != "<script>")].sort_values(["image", "xmin"])

    shutil.copytree(tmp_path / "new/out" / layout, tmp_path / "new", dirs_exist_ok=True)
    with pytest.raises(UserError, match="predictions that no person has saved"):
        table(tmp_path, *custom(tmp_path / "new"), "dataset.independent=true")
    tasks = json.loads((tmp_path / "new/out/label_studio/tasks.json").read_text())
    shutil.rmtree(tmp_path / "new/out")
    for path in (path for path in tmp_path.glob("new/**/*.*") if path.suffix != ".png"):
        path.write_text(re.sub(r"<!--.*-->|Predicted by[^\"]*|(?<=\.\d{6})\d+", "", path.read_text()))
    read = table(tmp_path, *custom(tmp_path / "new"), "dataset.independent=true").objects
    assert list(read["label"]) == list(expected["label"].replace("square", "blöck")) and len(read) == 3
    np.testing.assert_allclose(read[CORNERS], expected[CORNERS], atol=0.51)

    boxes = [region["value"] for task in tasks for region in task["predictions"][0]["result"]]
    assert tasks[0]["data"]["image"] == "/data/local-files/?d=new/A/1.png"
    assert sorted(2.4 * (box["x"] + box["width"]) for box in boxes) == pytest.approx(sorted(expected["xmax"]), abs=0.01)


def test_validate_leaves_out_the_patients_that_the_model_was_trained_on(detector, lab, tmp_path):
    own = pd.read_csv(detector[1] / "predictions.csv")
    trained = own["image"][own["partition"] == "val"].iloc[0]
    patient = (name := trained.rpartition("/")[2]).partition("_")[0]
    save(Image.open(lab[0] / trained), tmp_path / f"new/copy/{name}")
    for count, specimen in enumerate([patient.lower(), "later", "S0", "S1", "S2", "S3"]):
        save(field(*["square"] * (count % 4)), tmp_path / f"new/{specimen}/1.png")
    rows = predict(detector[1], tmp_path / "new", tmp_path / "counts").specimens.query("label == 'square'")
    assert rows.set_index("specimen")["in_training"][["copy", patient.lower(), "S0"]].tolist() == [
        "same photo",
        "same id",
        "no",
    ]
    manual = rows[["specimen", "label", "per_field"]].assign(patient=rows["specimen"].replace("later", patient))
    manual.to_excel(tmp_path / "manual.xlsx", index=False)

    output = in_process(tmp_path, "validate", "counts", "--manual", "manual.xlsx", "--out", "agreement")
    assert f"Left out 3 specimens that the model was trained on: copy, later, {patient.lower()}." in output
    agreement = pd.read_csv(tmp_path / "agreement/agreement.csv")
    assert agreement[["label", "specimens", "bias", "slope", "intercept"]].to_numpy().tolist() == [
        ["square", 4, 0, 1, 0]
    ]
    assert len(validate(tmp_path / "counts", tmp_path / "manual.xlsx", other_patients=True).pairs) == 6

    predict(edited(detector[1], tmp_path / "away/model"), tmp_path / "new", tmp_path / "counts")
    with pytest.raises(UserError, match="do not tell which patients"):
        validate(tmp_path / "counts", tmp_path / "manual.xlsx")


def fields_at(root, factor, *, empty=False):
    for number, shapes in enumerate(itertools.permutations(["disc", "square", "ring"])):
        photo = field(*([] if empty else [*shapes, shapes[0]]))
        save(photo.resize((round(240 * factor), round(80 * factor))), root / f"{number}.png")
    return root


@pytest.mark.parametrize("factor", [0.4, 2.5])
def test_each_camera_is_brought_to_the_models_scale_and_says_so(detector, tmp_path, factor):
    fields_at(tmp_path / "new/home", 1), fields_at(tmp_path / "new/other", factor)
    fields_at(tmp_path / "new/empty", 1.5, empty=True)
    result = predict(detector[1], tmp_path / "new")
    counts = result.specimens.pivot_table("total", "specimen", "label")
    assert counts.loc["home"].tolist() == [8, 8, 8] and counts.loc["empty"].sum() == 0
    assert counts.loc["other"].tolist() == pytest.approx([8, 8, 8], abs=1)
    (said,) = [text for text in result.cautions if "resized by" in text]
    assert float(re.search(r"resized by ([\d.]*\d)", said)[1]) * factor == pytest.approx(1, rel=0.3)
    assert sum("left as it is" in text for text in result.inputs) == 2
    sides = (result.rows["xmax"] - result.rows["xmin"]).groupby(result.rows["specimen"]).median()
    assert sides["other"] / sides["home"] == pytest.approx(factor, rel=0.15)

    stored = shutil.copytree(detector[1] / "model", tmp_path / "stored")
    manifest = json.loads((stored / "bundle.json").read_text())
    del manifest["estimates_scale"]
    (stored / "bundle.json").write_text(json.dumps(manifest))
    earlier, as_it_is = predict(stored, tmp_path / "new/other"), predict(detector[1], tmp_path / "new/other", resize=1)
    pd.testing.assert_frame_equal(earlier.specimens.iloc[:, :4], as_it_is.specimens.iloc[:, :4])
    assert any("not resized" in text and "give --resize" in text for text in earlier.cautions)
    assert predict(stored, tmp_path / "new/other", resize=1 / factor).particles == pytest.approx(24, abs=2)


@pytest.mark.parametrize(
    ("peak", "gains", "particles", "expected"),
    [
        (5, [9] * 4, 5, (5, True)),
        (-4, [9] * 4, 5, (-4, True)),
        (4, [2] * 4, 5, (0, True)),
        (4, [9] * 4, 2, (4, False)),
        (4, [99, 0.9, 0.9, 0.9], 5, (4, False)),
        (4, [9] * 4, 0, (0, False)),
    ],
)
def test_another_scale_needs_a_clear_gain_in_most_photos_and_enough_particles(peak, gains, particles, expected):
    def evidence(step):
        return np.array(gains, float) ** (1 - abs(step - peak) / abs(peak))

    assert best_step(evidence, lambda step: np.full(4, particles)) == expected


@pytest.mark.parametrize(
    ("step", "width", "resized"), [(2, 240, False), (-2, 240, False), (3, 240, True), (3, 160, False), (4, 160, True)]
)
def test_a_change_of_scale_that_yeast_could_explain_is_only_a_warning(detector, monkeypatch, step, width, resized):
    def detect(photo, pixel_size, min_score, zoom):
        score = 0.9 - 0.1 * abs(4 * np.log2(zoom) - step)
        return pd.DataFrame([[0, 0, 9, 9]] * 6, columns=CORNERS).assign(label="a", score=score)

    bundle = Bundle(detector[1])
    bundle.manifest = bundle.manifest.model_copy(update={"appearance": [], "thresholds": {"a": 0.5}})
    monkeypatch.setattr(bundle, "detect", detect)
    photos = pd.DataFrame({"width": [width] * 4, "height": 80, "pixel_size": np.nan})
    optics = survey(bundle, photos, lambda _: field(), None)
    assert list(optics.zooms) == [2 ** (step / 4) if resized else 1] * 4
    assert ("such as yeast" in optics.notes[0]) != resized


def test_a_warning_says_what_sets_another_labs_photos_apart(detector, tmp_path):
    for path in fields_at(tmp_path / "new", 1).iterdir():
        Image.fromarray(np.array(Image.open(path)) + np.array([40, 0, 0], np.uint8)).save(path)
    assert any("because of their background colour" in text for text in predict(detector[1], tmp_path / "new").cautions)


def test_calibrate_finds_the_best_thresholds_and_remembers_its_photos(detector, tmp_path):
    boxes = draw_photos(tmp_path / "faint", 24).replace({"label": NAMES})
    boxes.to_csv(tmp_path / "faint/boxes.csv", index=False)
    for path in (tmp_path / "faint/images").iterdir():
        Image.open(path).point(lambda level: 100 + level // 2).save(path)
    strict = shutil.copytree(detector[1], tmp_path / "strict")
    manifest = json.loads((strict / "model/bundle.json").read_text())
    (strict / "model/bundle.json").write_text(
        json.dumps(manifest | {"thresholds": dict.fromkeys(manifest["thresholds"], 1)})
    )
    options = ["--independent", "--resize", "1"]
    assert "Wrote there" in in_process(tmp_path, "calibrate", "strict", "faint", *options, "--out", "there")

    model, every = Bundle(tmp_path / "there"), evaluate(strict, tmp_path / "faint", independent=True, resize=1)
    assert every.per_class["recall"].max() == 0 and model.manifest.validated["square"].recall > 0.8
    found = predict(tmp_path / "there", tmp_path / "faint/images", resize=1).specimens.set_index("label")
    figures = model.manifest.validated["square"]
    assert found["total"]["square"] == round(figures.recall * 24 / figures.precision)
    assert (found["in_training"] == "same photo").all()
    with pytest.raises(UserError, match="is left to score"):
        evaluate(tmp_path / "there", tmp_path / "faint", independent=True)
    with pytest.raises(UserError, match="is not empty"):
        calibrate(strict, tmp_path / "faint", tmp_path / "there", independent=True)
    boxes[:9].to_csv(tmp_path / "faint/boxes.csv", index=False)
    with pytest.raises(UserError, match="has 9 labelled particles"):
        calibrate(strict, tmp_path / "faint", tmp_path / "few", independent=True)


def test_a_printed_sheet_has_its_own_warnings_and_names_no_other_specimen(detector, tmp_path):
    for name in ("Meyer/1", "Meyer/2", "Smith/1"):
        save(field("disc"), tmp_path / f"new/{name}.png")
    (tmp_path / "new/Meyer/3.png").write_text("no picture")
    predict(detector[1], tmp_path / "new", tmp_path / "out")
    with opened(tmp_path / "out/report.html") as page:
        sheets = {}
        for name in ("Meyer", "Smith"):
            page.select_option("#specimen", name)
            page.wait_for_selector(f"#name:text('{name}')")
            sheets[name] = " ".join(printed_pages(page)[0].split())
    assert "are identical" in sheets["Meyer"] and "could not be read" in sheets["Meyer"]
    assert not any(text in sheets["Smith"] for text in ("Meyer", "are identical", "could not be read"))


def test_a_class_of_the_model_is_refused_as_a_negative_until_it_is_renamed(detector, tmp_path):
    draw_photos(root := tmp_path / "other", 3)
    for path in root.glob("images/*"):
        Image.open(path).point(lambda value: value + 1).save(path)
    options = {"independent": True, "other_patients": True}
    with pytest.raises(UserError, match="one of the model's classes"):
        evaluate(detector[1], root, negatives=["square"], **options)
    boxes = evaluate(
        detector[1], root, labels={"square": "dust", "disc": "<script>"}, negatives=["dust"], **options
    ).predictions
    assert set(boxes["outcome"][boxes["label"] == "square"]) == {"false"}


def test_choose_lists_new_photos_with_what_is_not_labelled_yet(detector, lab, tmp_path):
    shutil.copytree(lab[0] / "images", tmp_path / "new/known")
    for name, shapes in {"copy": ["ring"] * 4, "empty": [], "rings": ["ring"] * 4}.items():
        save(field(*shapes), tmp_path / f"new/S/{name}.png")
    output = in_process(tmp_path, "predict", detector[1], "new", "--choose", "99", "--out", "new/out")
    listed, trained = pd.read_csv(tmp_path / "new/out/to_label.csv"), Bundle(detector[1]).manifest.trained_images
    assert (
        len(listed) == 2
        and len(trained) < 24
        and listed["image"].is_unique
        and "no others are new" in " ".join(output.split())
    )
    assert listed.iloc[-1].tolist() == ["S/empty.png", "S", 0]
    with opened(tmp_path / "new/out/report.html") as page:
        assert "S/empty.png" in page.inner_text("#overview")
        assert set(page.locator("#overview a").all_inner_texts()) == {"S", "known"}
    assert predict(detector[1], tmp_path / "new", choose=1).to_label.equals(listed[:1])


def test_the_choice_prefers_uncovered_clusters_few_marks_and_other_specimens():
    def order(contents, known=(0, 0), marks=(4, 4, 4), specimens=(0, 1, 2)):
        return greedy_order(*map(np.array, (contents, known, (1, 1), marks, specimens)), 2)

    assert order([[4, 0], [4, 0], [0, 3]]) == [0, 2]
    assert order([[4, 0], [4, 0], [0, 1]], known=(50, 0))[0] == 2
    assert order([[4, 0]] * 3, marks=(40, 9, 4)) == [2, 1]
    assert order([[4, 0]] * 3, specimens=(0, 0, 1)) == [0, 2]


def test_the_largest_class_gets_a_second_look_where_other_optics_show_it_larger(detector, tmp_path):
    large = Bundle(detector[1]).manifest.large_class
    shape, rows = {name: shape for shape, name in NAMES.items()}.get(large, large), []
    for number in range(12):
        photo = Image.new("RGB", (480, 160), (200, 200, 200))
        photo.paste(field(*sorted({"disc", "ring", "square"} - {shape}) * 2), (0, number))
        photo.paste(field(shape).crop((0, 10, 50, 60)).resize((140, 140)), (280 + number, 10))
        save(Image.fromarray(np.array(photo) + np.array([40, 0, 0], np.uint8)), tmp_path / f"new/{number}.png")
        rows.append((f"{number}.png", 308 + number, 38, 394 + number, 124, large))
    pd.DataFrame(rows, columns=["image", *CORNERS, "label"]).to_csv(tmp_path / "new/boxes.csv", index=False)

    def recall(model, **options):
        scores = evaluate(model, tmp_path / "new", independent=True, other_patients=True, **options)
        return scores.per_class.set_index("class")["recall"][large]

    assert recall(detector[1]) > 0.9 and recall(detector[1], resize=1) < 0.2
    assert recall(edited(detector[1], tmp_path / "stored", log_sizes="gone")) < 0.2
    result = predict(detector[1], sorted(tmp_path.glob("new/*.png")))
    assert result.specimens["total"].sum() == pytest.approx(60, abs=4)
    assert any("in reduced copies" in text for text in result.cautions)


def test_a_second_look_drops_a_large_particles_pieces_and_nucleus_but_no_cell_on_its_edge(detector):
    bundle = Bundle(detector[1])
    large = bundle.manifest.large_class
    small = next(name for name in bundle.classes if name != large)
    plain = [(large, 5, 5, 45, 45), (large, 200, 0, 240, 40), (small, 50, 50, 70, 70), (small, 95, 5, 115, 25)]
    plain, whole = (
        pd.DataFrame(own, columns=["label", *CORNERS]).assign(score=1.0) for own in (plain, [(large, 0, 0, 120, 120)])
    )
    assert list(are_parts(bundle.manifest, plain, whole)) == [True, False, True, False]
    assert len(large_particles(bundle.manifest, whole, plain)) == 1
    assert large_particles(bundle.manifest, whole, whole).empty
