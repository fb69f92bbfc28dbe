"""The manual's commands and examples, page by page, in a small lab's folder and shrunken by overrides."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from helpers import (
    ROOT,
    TINY_AUTO,
    TINY_DETECTOR,
    config,
    draw_class_folders,
    draw_photos,
    in_process,
    noise,
    save,
)

import urine_lab

# Clusters need the servers of test_slurm.py and test_dask.py. test_extending.py runs its page, test_study.py `ui`.
ELSEWHERE = ("clusters.md", "extending.md")
PAGES = [ROOT / "README.md", *sorted(page for page in ROOT.glob("docs/*.md") if page.name not in ELSEWHERE)]
OWN_PHOTOS = ["dataset=custom", "dataset.root=my_photos", "dataset.metadata=patients.xlsx"]
OWN_CROPS = ["dataset=custom", "dataset.root=my_crystals", "dataset.metadata=photos.csv"]


def blocks(page):
    """The language, the file that the opening comment names if it does, and the text."""
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)
    heading = re.compile(r"\A(?:# @package .*\n)?# (\S+\.\w+)\n")
    return [(language, "".join(heading.findall(text)), text) for language, text in found]


def command_lines(text):
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
    for words in lines:
        if words[:2] == ["python", "run.py"]:
            yield ["run", *words[2:]]
        elif words[:1] == ["urine-lab"] and words[1] not in ("ui", "review"):
            yield words[1:]


def shrunken(words, *, synthetic, calibrated=False):
    """`synthetic`: whether a command without a data set keeps the default, which takes long to draw and to report."""
    text = " ".join(words)
    usual, limits = ["model.size=32", "model.batch_size=8", "trainer.steps=2"], []
    if "hybrid" in text:
        usual = ["model.blocks.network.size=28"]
    elif "model=auto" in text:
        usual = [*TINY_AUTO, "model.candidates.frozen=null", "trainer.steps=2"]
    elif "retinanet" in text:
        # `calibrate` needs a detector that finds something.
        usual = [*TINY_DETECTOR, f"trainer.steps={80 if calibrated and 'study=cells' in words else 2}"]
    if re.search("dataset=(umid|urised2k|pollen23e)", text) or not (
        synthetic or re.search("dataset=|experiment=", text)
    ):
        # The page on studies gives a ready crop to the model of study=try.
        limits += OWN_CROPS if "study=try" in words else OWN_PHOTOS
    if "search=" in text:
        limits += ["search.n_trials=2", "search.folds=2"]
        limits += [f"model.backbone={config().model.backbone}"] if "search=classifier" in text else []
    elif "-m" in words:
        limits += ["split.index=0"]
    if re.search("exclude_one|only_one|screen|nagai", text):
        limits += ["aug.use=[zoom]"]
    if "nagai" in text:
        limits += ["aug.n_images=16", "model.max_stride=4"]
    if "trainer.steps=" in text:
        limits += [own for own in usual if own.startswith("trainer.steps=")]
    overrides = {word.partition("=")[0]: word for word in [*usual, *words, *limits] if "=" in word}
    return [*(word for word in words if "=" not in word), *overrides.values()]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def lab(tmp_path, cache, monkeypatch):
    (tmp_path / ".cache").symlink_to(cache)
    for name, sheet, patients in (("my_photos", "patients.xlsx", "P"), ("other_lab", "theirs.xlsx", "Q")):
        boxes = draw_photos(tmp_path / name, 16 if patients == "P" else 20).replace({"label": {"square": "crystal"}})
        (tmp_path / name / "boxes.csv").unlink()
        for part, rows in (("train", boxes[:36]), ("test", boxes[36:])):
            rows.to_csv(tmp_path / name / f"{part}.csv", index=False)
        ids = {"file": boxes["image"], "patient": patients + boxes["image"].str[1], "pixel size": 0.25}
        pd.DataFrame(ids).to_excel(tmp_path / sheet, index=False)
    crystals = draw_class_folders(tmp_path / "my_crystals", per_group=1)
    files = [path.relative_to(crystals) for path in crystals.rglob("*.png")]
    pd.DataFrame({"file": files, "specimen": [file.parent.name for file in files]}).to_csv(tmp_path / "photos.csv")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/urised2k").symlink_to(tmp_path / "my_photos")
    for name in ("new_specimens/S1/1.jpg", "photo.jpg", *(f"data/umid/images/{own}.jpg" for own in (100, 101, 102))):
        save(noise(sum(name.encode()), (200, 160)), tmp_path / name)
    save(noise(1), tmp_path / "crop.png")
    pd.DataFrame({"specimen": ["S1"], "class": "disc", "per field": 2}).to_excel(tmp_path / "manual.xlsx")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.usefixtures("without_pictures", "without_mlflow")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_can_be_followed_from_top_to_bottom(page, lab, monkeypatch):
    def run(*words):
        """test_tutorial.py calls the real one, which starts an interpreter."""
        printed = in_process(lab, "run", *shrunken(words, synthetic=False))
        return urine_lab.load(Path(re.search("^Report: (.*)", printed, re.M)[1]).parent)

    monkeypatch.setattr(urine_lab, "run", run)
    needs = {"synthetic": page.name == "README.md", "calibrated": "urine-lab calibrate" in page.read_text()}
    for language, file, text in blocks(page):
        if file:
            (lab / file).parent.mkdir(parents=True, exist_ok=True)
            (lab / file).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            for name, *words in command_lines(text):
                output = in_process(lab, name, *(shrunken(words, **needs) if name == "run" else words))
                assert re.search(r'Report: |Wrote |"problems"|^model:', output, re.M), words
    assert all(set(pd.read_csv(runs)["status"]) == {"finished"} for runs in lab.glob("outputs/*/runs.csv"))


def test_the_reference_names_every_option_and_config():
    reference = (ROOT / "docs/config.md").read_text().replace("```", "")
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`]+`", reference))))
    assert {path.stem for path in ROOT.glob("conf/*/*.yaml")} - named == set()
    for model in ("classifier", "hybrid", "retinanet", "auto"):
        settings = config(f"model={model}", "search=custom").model_dump()
        options = {*settings, *(name for group in settings.values() if isinstance(group, dict) for name in group)}
        assert (options | set(settings["aug"]["operations"])) - named == set()


def test_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "experiments/README.md"):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], page
