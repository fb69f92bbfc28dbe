"""`urine-lab review` in a browser: from an empty folder to a reviewed specimen, with a kill on the way."""

import base64
import io
import json
import shutil
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from helpers import CLASSES, TINY_DETECTOR, custom, draw_photos, in_process, seed_store, table
from playwright.sync_api import expect
from services import browser_page, is_running, printed_pages, wait_for

from experiments.review_client import running
from urine_lab.cli import _parser
from urine_lab.data.readers.review_format import PhotoRecord
from urine_lab.data.table import CORNERS
from urine_lab.inference.evaluate import evaluate
from urine_lab.inference.predict import predict
from urine_lab.review.options import Options
from urine_lab.review.state import State
from urine_lab.review.training_round import Job, score_round
from urine_lab.runs.records import read_record

pytestmark = pytest.mark.xdist_group("review")
NAMES = dict(zip(CLASSES, ("disc", "<img src=x>", "=square"), strict=True))
FIRST = "<b>S&1/é"
TRAIN_WITH = ["--train-with", *TINY_DETECTOR, "trainer.steps=100", "model.validations=1"]
DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, content] of files) dataTransfer.items.add(new File([Uint8Array.fromBase64(content)], name));
  dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""
expect.set_options(timeout=60_000)


@contextmanager
def watched_page():
    """It may have no error, no markup of a user's, and no request to another place."""
    with browser_page() as page:
        faults = []
        page.on("pageerror", faults.append)
        page.on("request", lambda own: own.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(own.url))
        page.on("request", lambda own: own.url.endswith("/x") and faults.append(own.url))
        yield page
        assert faults == []


def drop(page, specimen, files):
    page.evaluate(DROP, [(name, base64.b64encode(content).decode()) for name, content in files.items()])
    page.get_by_label("Specimen", exact=True).fill(specimen)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(specimen)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#saved")).to_have_text("Saved")


def drag(page, start, end):
    """In the pixels of a photo that is 160 wide."""
    view = page.locator(".stage .view").bounding_box()
    for point, then in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(*(view[axis] + at * view["width"] / 160 for axis, at in zip("xy", point, strict=True)), steps=2)
        then()


def stored(out, image):
    return PhotoRecord.read(out / f"labels/{image}.json")


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    return pd.read_csv(download.value.path())


def label_from_nothing(page, app, folder, truth):
    page.goto(app.address)
    expect(page.get_by_text("No specimens yet")).to_be_visible()
    files = {name: (folder / "images" / name).read_bytes() for name in ("P0_0.png", "P0_1.png")}
    drop(page, FIRST, {"broken.jpg": b"no picture"} | files)
    expect(page.locator(".fault")).to_contain_text("broken.jpg was not added: it cannot be read (not an image)")
    page.get_by_label("Close").first.click()
    page.get_by_role("link", name="P0_0.png").click()
    expect(page.locator(".badge")).to_have_text("not done")
    image = page.locator("h1").inner_text()
    for name in NAMES.values():
        page.keyboard.press("c")
        page.get_by_label("New class").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator("aside [aria-pressed=true]")).to_contain_text(name)

    own = truth[truth["image"] == "P0_0.png"]
    for label, left, top, right, bottom in own[["label", *CORNERS]].itertuples(index=False):
        # Drawn too small and too low, then resized, moved and named
        drag(page, (left, top + 6), (right - 8, bottom))
        drag(page, (right - 8, bottom), (right, bottom + 6))
        drag(page, (left + 10, top + 20), (left + 10, top + 14))
        press(page, str(list(NAMES.values()).index(label) + 1), "Escape")
    press(page, "a", "ArrowLeft", "Shift+ArrowUp", "Delete", "Control+z", "Control+Shift+z")
    page.keyboard.press("i")
    drag(page, (150, 72), (158, 79))
    press(page, "Escape")
    record = stored(folder / "out", image)
    assert [(box.label, box.made_by) for box in record.particles] == [(label, "person") for label in own["label"]]
    assert [box.corners for box in record.particles] == [pytest.approx(row, abs=0.5) for row in own[CORNERS].values]
    assert [box.role for box in record.boxes[3:]] == ["ignored"] and not record.done

    before = page.locator(".stage rect").first.bounding_box()["width"]
    page.keyboard.press("+")
    assert max(own.bounding_box()["width"] for own in page.locator(".stage rect").all()) > 1.3 * before
    press(page, "Enter")
    expect(page.locator("h1")).to_contain_text("P0_1.png")
    press(page, "e")
    expect(page.locator(".badge")).to_have_text("empty")
    press(page, "Control+z")
    assert stored(folder / "out", image).done and not stored(folder / "out", image.replace("_0.", "_1.")).done
    # Undo outlasts a change of view, and leads to the last change.
    page.go_back()
    expect(page.locator("h1")).to_have_text(image)
    press(page, "Control+z")
    assert not stored(folder / "out", image).done
    press(page, "Enter")
    expect(page.locator("h1")).to_contain_text("P0_1.png")
    page.keyboard.press("Control+z")
    expect(page.locator("h1")).to_have_text(image)
    return image


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """After labelling, a kill and a retraining, with the app and its page still open."""
    folder = tmp_path_factory.mktemp("it's a lab")
    truth = draw_photos(folder, 26).replace({"label": NAMES})
    (folder / "photos").mkdir()
    (folder / "grades.csv").write_text("class,per field,grade\ndisc,0,none\ndisc,0.75,1+\ndisc,1.5,2+\n")
    arguments = ["photos", "--out", "out", "--grades", "grades.csv", *TRAIN_WITH]
    with watched_page() as page:
        with running(*arguments, cwd=folder) as app:
            image = label_from_nothing(page, app, folder, truth)
        expect(page.locator("#offline")).to_be_visible()

        for name in truth["image"].unique()[2:]:
            (folder / "photos" / name.partition("_")[0]).mkdir(exist_ok=True)
            shutil.copyfile(folder / "images" / name, folder / "photos" / name.partition("_")[0] / name)
        with running(*arguments, cwd=folder) as app:
            for number in range(1, 11):
                own = truth[truth["image"] == f"P{number}_{2 * number}.png"]
                boxes = [{"label": label, "corners": corners} for label, *corners in own[["label", *CORNERS]].values]
                app.edit(app.photo(f"P{number}/P{number}_{2 * number}.png"), boxes=boxes, done=True)
            app.edit(app.photo("P1/P1_3.png"), boxes=[{"label": "disc", "corners": [1, 1, 9, 9]}])
            seed_store(folder / "out")
            page.goto(f"{app.address}#training")
            page.get_by_role("button", name="Retrain").click()
            expect(page.locator("progress")).to_be_visible()
            ended = app.wait_until(lambda now: not now["training"]["running"] and not now["waiting"], 600)
            assert ended["training"] == {"running": False, "share": 1, "error": ""} and ended["model"] == "round-1"
            yield SimpleNamespace(folder=folder, out=folder / "out", app=app, page=page, image=image, truth=truth)
            assert "Traceback" not in app.said()
            helpers = psutil.Process(app.process.pid).children(recursive=True)
        wait_for(lambda: not any(map(is_running, helpers)))


def test_a_retraining_is_scored_on_held_out_specimens_and_suggests_only_on_untouched_photos(lab):
    result = State.read(lab.out / "review.json").model.round
    scored = evaluate(lab.out / "outputs/round-1", lab.out, resize=1).metrics.iloc[0]
    assert result.score == pytest.approx(scored["map50"]) and result.score > 0.5 and scored["groups"] == 3
    assert read_record(lab.out / "outputs/round-1/refit").status == "finished"
    expect(lab.page.locator(".result")).to_contain_text(f"{result.score:.3f}")
    expect(lab.page.locator(".result")).to_contain_text("on 3 specimens")
    assert json.loads((lab.out / "outputs/round-1/study.json").read_text())["comparisons"][0]["leaky"] is False

    untouched = stored(lab.out, "P12/P12_24.png")
    assert {box.made_by for box in untouched.boxes} == {"model"} and not untouched.done
    assert [box.corners for box in stored(lab.out, "P1/P1_3.png").boxes] == [(1, 1, 9, 9)]
    assert [box.made_by for box in stored(lab.out, lab.image).boxes] == ["person"] * 4


def test_the_last_model_is_scored_on_the_same_specimens_unless_it_was_trained_on_them(lab):
    given = vars(_parser().parse_args(["review", str(lab.folder / "photos"), "--out", str(lab.out)]))
    model = State.read(lab.out / "review.json").model
    job = Job("round-1", Options(**{name: given[name] for name in Options.__dataclass_fields__}), [], [], model)
    result = model.round.model_copy()
    score_round(job, lab.out / model.folder, result)
    assert result.last_model == "round-1" and result.last_score == pytest.approx(model.round.score)

    shutil.copytree(job.folder / "data", (leaking := replace(job, name="leaking")).folder / "held-out")
    score_round(
        leaking,
        lab.out / model.folder,
        result := model.round.model_copy(update={"held_out_specimens": 11, "last_score": None}),
    )
    assert result.last_score is None and "was trained on 8 held-out specimens" in result.remark


def test_the_folder_is_a_data_set_of_the_photos_that_are_done(lab):
    data = table(lab.folder, *custom(str(lab.out).replace("'", "\\'")))
    assert len(data.images) == 11 == data.images["group"].nunique() and data.level == "specimen"
    assert FIRST in set(data.images["specimen"])
    assert data.objects["role"].value_counts().to_dict() == {"object": 33, "ignore": 1}
    assert "Layout: review. It labels 11 images" in in_process(lab.folder, "audit", "out")
    scored = in_process(lab.folder, "evaluate", "out/outputs/round-1", "out")
    assert "Left out 8 images of 8 specimens that the model was trained on" in scored


def test_next_photo_and_the_downloads_agree_with_predict(lab):
    shutil.copytree(lab.folder / "photos/P12", lab.folder / "one/P12")
    predict(lab.out / "outputs/round-1", lab.folder / "one", lab.folder / "predicted", grades=lab.folder / "grades.csv")
    for name in ("specimens.csv", "particles.csv"):
        ours = pd.read_csv(io.StringIO(lab.app.request("GET", name, specimen="P12").text))
        theirs = pd.read_csv(lab.folder / "predicted" / name)
        assert len(theirs) >= 3
        order = [column for column in ("image", "label", "xmin") if column in theirs]
        pd.testing.assert_frame_equal(
            *(own.sort_values(order, ignore_index=True) for own in (ours, theirs)), atol=0.011
        )

    lab.app.post("next", {"skipped": []})
    assert lab.app.wait_until(lambda now: not now["ordering"], 600)["model_cautions"] == []
    order = State.read(lab.out / "review.json").order
    assert len(order) == 15 and lab.image not in order
    lab.page.goto(f"{lab.app.address}#next")
    for image in order[:2]:
        expect(lab.page.locator("h1")).to_have_text(image)
        lab.page.keyboard.press("n")


def test_a_specimen_is_corrected_in_its_galleries_reviewed_printed_and_downloaded(lab):
    page, images = lab.page, ["P11/P11_22.png", "P11/P11_23.png"]
    page.goto(lab.app.address)
    expect(page.locator(".specimens td:first-child")).to_have_text([FIRST, *(f"P{number}" for number in range(1, 13))])
    page.get_by_role("link", name="P11").click()
    discs, rings, squares = (page.locator("section", has_text=name).locator(".tile") for name in NAMES.values())
    discs.first.wait_for()
    found = [own.count() for own in (discs, rings, squares)]
    assert min(found) >= 2 and sum(found) == sum(len(stored(lab.out, image).boxes) for image in images)
    flagged = ["flagged" in own.get_attribute("class") for own in discs.all()]
    assert flagged == sorted(flagged, reverse=True)

    rings.first.click()
    expect(page.locator(".viewer rect[stroke-width='4']")).to_have_count(1)
    rings.last.click(modifiers=["Shift"])
    press(page, "1")
    squares.first.click()
    press(page, "x", "Control+z", "Control+y")
    totals = [found[0] + found[1], 0, found[2] - 1]
    expect(page.locator("aside td:nth-child(2)")).to_have_text(
        [f"{a}({b})" for a, b in zip(totals, found, strict=True)]
    )
    expect(page.locator("aside td:nth-child(4) b").first).to_have_text("2+")
    boxes = [box for image in images for box in stored(lab.out, image).boxes]
    assert sum(box.corrected for box in boxes) == found[1] + 1 and {box.made_by for box in boxes} == {"model"}

    press(page, "r")
    expect(page.locator(".badge")).to_have_text("reviewed")
    assert not any(stored(lab.out, image).done for image in images)
    (sheet,) = printed_pages(page)
    assert all(text in sheet for text in ("Specimen P11", "Reviewed on", "round-1", "2+", "<img src=x>"))
    page.get_by_role("link", name="Specimens").click()
    page.get_by_label("Specimens to download").select_option(label="Download the reviewed")
    counts = downloaded(page, "specimens.csv")
    assert list(counts["total"]) == totals and list(counts["label"]) == ["disc", "<img src=x>", "'=square"]
    particles = downloaded(page, "particles.csv")
    assert len(particles) == sum(totals) and particles["score"].isna().sum() == found[1]


def test_an_upload_joins_a_specimen_only_when_asked_and_can_be_removed(lab):
    page, before = lab.page, lab.app.get("specimens")
    page.goto(lab.app.address)
    page.locator(".specimens").wait_for()
    page.evaluate(DROP, [("more.png", base64.b64encode((lab.folder / "images/P5_10.png").read_bytes()).decode())])
    page.get_by_label("Specimen", exact=True).fill("p12")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Add to it").click()
    page.get_by_role("link", name="more.png").click()
    page.get_by_role("button", name="Remove the photo").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.locator("h1")).to_have_text("P12")
    assert lab.app.get("specimens") == before and not list(lab.out.rglob("more.png*"))
    assert "cannot be removed" in lab.app.request("DELETE", "photo", image="P12/P12_24.png").text


def test_the_models_own_counts_are_shown_only_for_the_same_photos(lab):
    assert (
        lab.app.get("specimen", name="P12")["model_counts"] and not lab.app.get("specimen", name="P4")["model_counts"]
    )


def test_a_second_tab_cannot_overwrite_the_first(lab):
    page, image = lab.page, "P2/P2_5.png"
    page.goto(f"{lab.app.address}#photo={image}")
    expect(page.locator("h1")).to_have_text(image)
    page.route("**/api/status*", lambda route: route.abort())  # so that it has not heard of the other's change
    page.locator("#offline").wait_for()
    lab.app.edit(lab.app.photo(image), boxes=[{"label": "disc", "corners": [2, 2, 20, 20]}])
    page.keyboard.press("a")
    expect(page.locator(".fault")).to_contain_text("another tab")
    expect(page.locator(".stage rect")).to_have_count(1)
    page.unroute("**/api/status*")
    assert [box.corners for box in stored(lab.out, image).boxes] == [(2, 2, 20, 20)]
    press(page, "a")
    assert len(stored(lab.out, image).boxes) == 2


def test_the_names_of_crowded_boxes_never_cover_each_other(lab):
    boxes = [{"label": "=square", "corners": [40 + 3 * at, 30, 50 + 3 * at, 40]} for at in range(9)]
    lab.app.edit(lab.app.photo("P3/P3_7.png"), boxes=boxes)
    lab.page.goto(f"{lab.app.address}#photo=P3/P3_7.png")
    expect(lab.page.locator(".stage rect")).to_have_count(9)
    names = [name.bounding_box() for name in lab.page.locator(".stage text").all()]
    assert len(names) >= 4
    for one, other in combinations(names, 2):
        assert abs(one["x"] - other["x"]) >= one["width"] - 4 or abs(one["y"] - other["y"]) >= one["height"] - 4
