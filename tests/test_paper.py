"""`urine-lab paper`: its numbers are the studies', its text is true of them, and its files open."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import docx
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, TINY, TINY_DETECTOR, cli, config, custom, draw_class_folders, draw_photos, in_process
from PIL import Image
from pypdf import PdfReader

from urine_lab import __version__
from urine_lab.core.tables import read_csv
from urine_lab.paper import methods_data, methods_design, methods_models, methods_training
from urine_lab.paper.document import Bullets, Document, Table
from urine_lab.paper.latex import escaped
from urine_lab.paper.markdown import as_markdown
from urine_lab.paper.names import readable_name, title
from urine_lab.paper.results import for_print
from urine_lab.paper.section import Section
from urine_lab.paper.studies import open_studies
from urine_lab.reports.summary import Summary
from urine_lab.reports.tabulate import readable_arms

pytestmark = [pytest.mark.xdist_group("paper"), pytest.mark.usefixtures("without_pictures", "without_mlflow")]
CLASSES = ("=1+a_b & 5%", "<b>Zöllner β 尿", "uric_acid")
PREVALENCE = dict(zip(CLASSES, (70, 20, 10), strict=True))
# In the paper's order
STUDIES = ("left_out", "alone", "tuned", "cells")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = tmp_path_factory.mktemp("paper")
    crops = [*custom(draw_class_folders(lab / "crops", CLASSES, mislabelled=0.2)), "trainer.workers=1"]
    draw_photos(lab / "photos")
    pd.DataFrame(PREVALENCE.items(), columns=["class", "prevalence"]).to_csv(lab / "prevalence.csv", index=False)
    operations = ["-m", *crops, *TINY, "aug.use=[zoom,skew]", "split.index=0,1"]
    in_process(lab, "run", *operations, "aug=exclude_one", "dataset.prevalence=prevalence.csv", "study=left_out")
    in_process(lab, "run", *operations, "aug=only_one", "study=alone")
    space = ["search=custom", "model.lr=tag(log,interval(1e-3,1e-2))", "search.n_trials=2", "search.folds=2"]
    in_process(lab, "run", "-m", *crops, *TINY, *space, "study=tuned")
    photos = [*custom(lab / "photos"), "dataset.independent=true"]
    in_process(lab, "run", *photos, *TINY_DETECTOR, "trainer.steps=10", "study=cells")
    hybrid = ["model=hybrid_paper", "model.blocks.network=null", "model.blocks.lbp.size=32", "model.blocks.lbp.keep=9"]
    in_process(
        lab, "run", "-m", *crops, *hybrid, "model.classifier=svm,knn", "split=random", "split.index=0", "study=leaky"
    )
    return lab


@pytest.fixture(scope="module")
def paper(lab):
    printed = cli(lab, "paper", *(f"outputs/{name}" for name in STUDIES), "--out", "paper")
    assert "pdfLaTeX cannot print the letters 尿" in printed and "Warning" not in printed
    return lab / "paper"


def word_table(paper, name):
    """The cells of the Word table that has the same number as this LaTeX table."""
    order = re.findall(r"\\input\{tables/(.*)\}", (paper / "paper.tex").read_text())
    tables = docx.Document(paper / "paper.docx").tables
    assert len(tables) == len(order)
    head, *rows = (
        [cell.text.replace("\N{MINUS SIGN}", "-") for cell in row.cells] for row in tables[order.index(name)].rows
    )
    return pd.DataFrame(rows, columns=head)


def decimals(text):
    return re.findall(r"(?<![\w.{])[-+<]?\d+\.\d{3}\b", text.replace(r"\textless{}", "<"))


def rounded(values):
    return ["n/a" if np.isnan(value) else f"{value:z.3f}" for value in values]


@pytest.mark.parametrize("study", STUDIES)
def test_each_number_equals_the_studys_tables(lab, paper, study):
    suffix = f"-{STUDIES.index(study) + 1}".removesuffix("-1")
    stored = {path.stem: pd.read_csv(path) for path in (lab / "outputs" / study / "tables").glob("*.csv")}
    shown = {
        name: word_table(paper, name + suffix) for name in ("arms", "metrics", "per_class", "effects") if name in stored
    }

    def spans(table, low, high, form):
        return ["" if np.isnan(a) else f"{a:{form}} to {b:{form}}" for a, b in table[[low, high]].to_numpy()]

    arms = stored["arms"]
    assert list(shown["arms"]["Arm"]) == [name.replace("_", " ") for name in arms["arm"]]
    assert list(shown["arms"]["Test"]) == rounded(arms["test"])
    assert list(shown["arms"]["Validation"]) == rounded(arms["val"])
    assert list(shown["arms"]["95% CI"]) == spans(arms, "low", "high", ".3f")
    if len(arms) > 1:
        assert list(shown["arms"]["Difference"][1:]) == [f"{own:+z.3f}" for own in arms["difference"][1:]]
        assert list(shown["arms"]["CI of difference"]) == spans(arms, "difference_low", "difference_high", "+z.3f")
        assert list(shown["arms"]["p (Holm)"][1:]) == rounded(arms["p_holm"][1:])
    if "effects" in stored:
        effects = stored["effects"].set_index("operation").loc[shown["effects"]["Operation"]]
        assert list(shown["effects"]["Effect"]) == [f"{own:+z.3f}" for own in effects["effect"]]
        assert list(shown["effects"]["Brier"]) == [f"{own:+z.3f}" for own in effects["brier"]]
        assert list(shown["effects"]["95% CI"]) == spans(effects, "low", "high", "+z.3f")

    chosen = open_studies([lab / "outputs" / study])[0].summary.chosen.name
    for name, table in (
        ("metrics", stored["metrics"]),
        ("per_class", stored["per_class"].groupby("arm").get_group(chosen)),
    ):
        numbers = table.select_dtypes("number")
        assert list(shown[name].columns[1:]) == list(map(title, numbers))
        for column, values in numbers.items():
            assert list(shown[name][title(column)]) == (
                list(map(str, values)) if column == "support" else rounded(values)
            )
    for name, cells in shown.items():
        latex = (paper / "tables" / f"{name}{suffix}.tex").read_text()
        assert decimals(latex.partition(r"\midrule")[2]) == decimals(" ".join(cells.to_numpy().ravel())) != []

    headline = re.search(r"on new specimens: (\d.*?\))", (lab / "outputs" / study / "report.html").read_text())[1]
    assert any(f"was {headline}" in own.text for own in docx.Document(paper / "paper.docx").paragraphs)


def test_the_crystal_papers_tables(lab, paper):
    folder = lab / "outputs/left_out"
    chosen = open_studies([folder])[0].summary.chosen.name
    runs = pd.read_csv(folder / "runs.csv").groupby("arm").get_group(chosen)
    best = runs.sort_values(["test_balanced_accuracy", "test_loss"], ascending=[False, True]).iloc[0]
    alone = word_table(paper, "best_split").set_index("Metric")[f"Best run (split {best['split']})"]
    assert [alone["accuracy"], alone["loss"]] == rounded(best[["test_accuracy", "test_loss"]])

    tested = read_csv(folder / "runs" / best["run_id"] / "predictions.csv").query("partition == 'test'")
    recalls = (tested["label"] == tested["predicted"]).groupby(tested["label"]).mean()
    weighted = word_table(paper, "prevalence").set_index("Class")
    for name, weight in PREVALENCE.items():
        row = weighted.loc[name.replace("uric_acid", "uric acid")]
        assert [row["Recall (best run)"], row.iloc[-1]] == rounded([recalls[name], weight * recalls[name]])
    total = weighted.iloc[-1][["Recall", "Recall (best run)"]]
    assert list(total) == rounded([runs["test_weighted_accuracy"].mean(), best["test_weighted_accuracy"]])

    operations = word_table(paper, "operations").set_index("Operation")
    assert list(operations.loc["zoom"]) == ["0.5", "Magnification by 1 to 1.2", "2"]
    both = (paper / "figures/exclude_one_only_one.svg").read_text()
    assert all(f">{text}<" in both for text in ("Only this operation", "All but this operation", "zoom", "test loss"))


def test_the_methods_state_what_the_records_hold(lab, paper):
    text = (paper / "methods.md").read_text()
    record = json.loads(next(lab.glob("outputs/cells/runs/*/record.json")).read_text())
    for fact in (
        "72 crops of single particles, in 3 classes and 24 groups",
        "12 photos with 36 labelled boxes",
        "twice, into training, validation and test partitions in the ratio 6:1:3 (seed 0)",
        "Training took 10 steps with batches of 8",
        "in 2 trials",
        "from the range 0.001 to 0.01 (log scale)",
        "The command was: python run.py -m",
        "Studies: left_out, alone, tuned.",
        "The sampler was optuna.samplers.TPESampler",
        "The detector was a RetinaNet (Lin et al., 2017)",
        "Nadeau C, Bengio Y (2003)",
        f"Urine Lab {__version__}",
        f"PyTorch {record['environment']['torch']}",
    ):
        assert fact in text
    assert "LEAKY" not in text and "SYNTHETIC" not in text
    # Each is cited, and in the order of its number.
    assert list(dict.fromkeys(re.findall(r"Table (\d+)", text))) == re.findall(r"^\*\*Table (\d+)", text, re.M)
    checklist = re.findall(r"^\| (\d+) \|.*\| (Records|Both|Authors) \|", (paper / "claim.md").read_text(), re.M)
    assert [int(number) for number, _ in checklist] == list(range(1, 45))
    assert [dict(checklist)[item] for item in ("19", "8", "33")] == ["Records", "Both", "Authors"]


def test_the_report_shows_the_settings_seed_and_version(lab):
    page = (lab / "outputs/left_out/report.html").read_text()
    assert f"Trained by Urine Lab {__version__}. Training seed: 0. Split seed: 0." in page
    assert re.search(r">model\.size</td><td>32<", page)


def test_figures_have_a_columns_width_and_nothing_is_cut_off(paper):
    pictures = list(paper.glob("figures/*.png"))
    assert {"effects", "roc-2", "search_history-3", "precision_recall-4"} <= {path.stem for path in pictures}
    for path in pictures:
        with Image.open(path) as picture:
            assert picture.width in (1050, 2100) and round(picture.info["dpi"][0]) == 300
            assert np.asarray(picture.convert("L"))[:, [0, -1]].min() == 255, path.name
        assert PdfReader(path.with_suffix(".pdf")).pages[0].mediabox.width == pytest.approx(picture.width / 300 * 72)
        assert "split by" in path.with_suffix(".svg").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(paper, tmp_path):
    for mode in (["-draftmode"], []):
        compiling = [
            "pdflatex",
            *mode,
            "-halt-on-error",
            "-interaction=nonstopmode",
            f"-output-directory={tmp_path}",
            "paper.tex",
        ]
        done = subprocess.run(compiling, cwd=paper, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search(r"undefined|Float too large|Overfull \\hbox \(\d\d", done.stdout)
    text = "".join(page.extract_text() for page in PdfReader(tmp_path / "paper.pdf").pages)
    assert CLASSES[0] in text and "<b>Zöllner" in text and "[U+5C3F]" in text


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_the_word_file_opens(paper, tmp_path):
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    converting = ["soffice", profile, "--headless", "--convert-to", "txt:Text (encoded):UTF8", paper / "paper.docx"]
    subprocess.run(converting, cwd=tmp_path, check=True, capture_output=True, timeout=300)
    text = (tmp_path / "paper.txt").read_text()
    assert CLASSES[0] in text and CLASSES[1] in text and "uric acid" in text


def test_a_leaky_study_stays_marked_and_each_model_has_a_confusion_matrix(lab):
    in_process(lab, "paper", "outputs/leaky", "--out", "leaky")
    text = (lab / "leaky/methods.md").read_text()
    assert "This protocol is LEAKY" in text and "no group was in more than one" not in text
    assert "Up to 9 of them were selected" in text and "support vector machine" in text and "steps" not in text
    assert all("LEAKY" in (lab / f"leaky/tables/{name}.tex").read_text() for name in ("arms", "metrics", "per_class"))
    assert all("LEAKY" in path.read_text() for path in lab.glob("leaky/figures/*.svg"))
    assert len(list(lab.glob("leaky/figures/confusion_arm*.pdf"))) == 2


def test_an_old_unfinished_study_says_what_it_lacks_and_edited_files_are_kept(lab, tmp_path):
    folder, out = shutil.copytree(lab / "outputs/leaky", tmp_path / "old"), tmp_path / "paper"
    study = json.loads((folder / "study.json").read_text())
    (comparison,) = study["comparisons"]
    comparison["synthetic"] = True
    for arm in comparison["arms"]:
        arm["config"] = {}
    (folder / "study.json").write_text(json.dumps(study))
    kept, lost = folder.glob("runs/*/record.json")
    lost.unlink()
    kept.write_text(json.dumps(json.loads(kept.read_text()) | {"identity": {}, "environment": {}}))

    in_process(lab, "paper", folder, "--out", out)
    text = (out / "methods.md").read_text()
    for gap in (
        "do not describe the model",
        "do not name the version",
        "hardware is not recorded",
        "1 of the 2 planned arms",
    ):
        assert gap in text
    assert re.search("SYNTHETIC DATA.*UNFINISHED", (out / "tables/arms.tex").read_text())

    (out / "figures/mine.png").write_text("mine")
    in_process(lab, "paper", folder, "--out", out)
    assert (out / "figures/mine.png").read_text() == "mine"
    for name in ("methods.md", "paper.docx", "tables/arms.tex"):
        before = (out / name).read_bytes()
        (out / name).write_text("edited")
        with pytest.raises(SystemExit, match=f"would be overwritten: {name}"):
            in_process(lab, "paper", folder, "--out", out)
        assert (out / name).read_text() == "edited"
        (out / name).write_bytes(before)

    (folder / "figures").mkdir(exist_ok=True)
    (folder / "figures/confusion.svg").write_text("the report's own")
    with pytest.raises(SystemExit, match=r"would be overwritten: figures/confusion\.svg"):
        in_process(lab, "paper", folder, "--out", folder)
    assert not (folder / "methods.md").exists()
    kept.unlink()
    for arguments, error in (([folder], "no test results yet"), ([lab], "no study.json"), ([lab, lab], "given twice")):
        with pytest.raises(SystemExit, match=error):
            in_process(lab, "paper", *arguments, "--out", out)


def described(lab, *overrides):
    """The methods of a finished study, as if it had had these settings."""
    ((name, report, summary),) = open_studies([lab / "outputs/alone"])
    arm = summary.results.arms[0].model_copy(update={"config": config(*overrides).model_dump(mode="json")})
    document = Document("", lab)
    section = Section(document, name, report, Summary(replace(summary.results, arms=[arm])), 1, True)
    parts = (methods_data.splits, methods_models.models, methods_training.augmentation, methods_design.design)
    blocks = [block for part in parts for block in part(section)]
    return as_markdown(document, [*blocks, *document.tables, *document.references()])


def test_each_preset_is_described(lab):
    for path in ROOT.glob("conf/model/*.yaml"):
        text = described(lab, f"model={path.stem}")
        assert re.search(r"\(\w+ (et al\.|and \w+), \d{4}\) from (timm|torchvision)|Chollet", text), path.stem
        assert not re.search(r"None|null|True|False|[{}]", text), path.stem


@pytest.mark.parametrize(
    ("overrides", "said", "unsaid"),
    [
        ("model=auto", "Candidate \u2018fine tuned\u2019. The classifier", "The detector"),
        ("model=auto model.candidates.fine_tuned=null", "were not augmented", "optimiser"),
        ("model=vgg16", "random initial weights", "frozen"),
        ("model=retinanet_paper", "with the best mAP50 were kept", "tiles"),
        ("+model.network._target_=torch.nn.Identity", "torch.nn.Identity [Authors: describe it.]", "mobilenet"),
        ("model=classifier_focal", "FocalLoss", "label smoothing"),
        ("callbacks=early_stopping", "up to 10 steps", "after the last step"),
        ("aug=all aug.n_images=4000 aug.backend=augmentor", "fixed pool of 4,000", "In some arms"),
        ("split=kfold", "5 folds for cross-validation. Only 2 of them", "at random, twice"),
        ("split=nagai", "a class with one group was divided by image", "stratified"),
    ],
)
def test_the_text_follows_the_settings(lab, overrides, said, unsaid):
    text = described(lab, *overrides.split())
    assert said in text and unsaid not in text


def test_the_table_of_arms_names_a_part_that_an_arm_lacks(lab):
    ((name, report, summary),) = open_studies([lab / "outputs/alone"])
    configs = (config("model=hybrid_paper", *own).model_dump(mode="json") for own in ([], ["model.blocks.lbp=null"]))
    arms = [arm.model_copy(update={"config": own}) for arm, own in zip(summary.results.arms, configs, strict=False)]
    section = Section(Document("", lab), name, report, Summary(replace(summary.results, arms=arms)), 1, True)
    methods_design.design(section)
    assert list(section.document.tables[0].cells["Difference"]) == ["As described", "model.blocks.lbp=null"]


def test_no_negative_zero_and_no_p_of_zero():
    row = {"arm": "a", "val": 1.0, "test": 1.0, "low": 0.9, "high": 1.0, "against": "b", "p_holm": 1e-9}
    row |= dict.fromkeys(["difference", "difference_low", "difference_high"], -1e-6) | {
        "verdict": "helps",
        "evidence": "",
    }
    cells = for_print(readable_arms(pd.DataFrame([row]))).iloc[0]
    assert list(cells[["Difference", "CI of difference", "p (Holm)"]]) == ["+0.000", "+0.000 to +0.000", "<0.001"]
    assert for_print(pd.DataFrame({"count_bias": [-1e-6]})).iloc[0, 0] == "0.000"


def test_users_text_is_not_markup(tmp_path):
    assert (
        escaped(r"[a]\b~#$^{--} -0.500")
        == r"{[}a{]}\textbackslash{}b\textasciitilde{}\#\$\textasciicircum{}\{-{}-\} $-0.500$"
    )
    text = as_markdown(Document("t", tmp_path), [Bullets(["# *a* _b_ c_d <i> [e](f) &amp; g|h\ni"])])
    assert text.splitlines()[-1] == r"- \# \*a\* \_b\_ c_d \<i> [e\](f) \&amp; g\|h i"
    assert readable_name("without_zoom, model.max_stride=8") == "without zoom, model.max_stride=8"


def test_a_wide_table_goes_on_below_with_its_first_column():
    cells = pd.DataFrame([["arm", *["0.500"] * 30]], columns=["name", *map(str, range(30))])
    first, second = ([column.title for column in part] for part in Table("t", "", cells).parts())
    assert second[0] == "name" and first + second[1:] == list(cells)
