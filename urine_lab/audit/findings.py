"""Auditing a folder, and writing down what was found."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from urine_lab.audit import labels, pixels
from urine_lab.audit.missing import COLUMNS, Missing, missing_boxes
from urine_lab.audit.page import audit_page
from urine_lab.core.errors import UserError, counted
from urine_lab.core.options import named_as_flags
from urine_lab.core.outputs import Output, free_folder
from urine_lab.core.storage import digest, write_text
from urine_lab.core.tables import write_csv
from urine_lab.data.crops import crops_of
from urine_lab.data.loading import load_table
from urine_lab.data.notes import Note
from urine_lab.data.photos import photos_of
from urine_lab.data.source import Source
from urine_lab.data.table import Table

# The background is a shortcut if it gets this share of the way from chance to a perfect score.
SHORTCUT = 0.25
MOST_DOUBTFUL = 48
_SPLITS = {"image": "split by image", "group": "split by group", "given": "on the given split"}


@dataclass
class Audit:
    table: Table
    classes: pd.DataFrame
    groups: pd.DataFrame  # each group's count of each class
    problems: list[Note]
    label_draft: dict[str, str]
    background: dict[str, float] = field(default_factory=dict)
    doubtful: pd.DataFrame = field(default_factory=pd.DataFrame)
    missing: Missing = field(default_factory=lambda: Missing(pd.DataFrame(columns=COLUMNS), 0))

    @property
    def headline(self) -> str:
        table, classes = self.table, "class" if len(self.classes) == 1 else "classes"
        joined = "" if table.group_noun == table.level else ", or several that belong together"
        return (
            f"{counted(len(table.images), 'labelled image')} in {counted(table.images['group'].nunique(), 'group')}, "
            f"with {counted(self.classes['objects'].sum(), 'usable object')} of {len(self.classes)} {classes}. "
            f"A group is one {table.level}{joined}."
        )

    @property
    def images(self) -> pd.DataFrame:
        """Each image's group, and what else is known of it."""
        images, level = self.table.images, self.table.level
        columns = {"group": images["group"], "images_in_group": images.groupby("group")["group"].transform("size")}
        if level == "patient":
            columns["patient"] = images["own_id"]
        for name in ("specimen", "site", "partition"):
            if ((images[name] != "") & (images[name] != images.index)).any():
                columns[name] = images[name]
        return pd.DataFrame(columns).rename_axis("image").reset_index()

    @property
    def inputs(self) -> list[Note]:
        """The layout, files and columns that were used and ignored."""
        return [note for note in self.table.notes if not note.kind]

    @property
    def background_sentence(self) -> str:
        scores = ", ".join(
            f"{self.background[name]:.2f} {way}" for name, way in _SPLITS.items() if name in self.background
        )
        chance = self.background.get("chance")
        return (
            f"The background's colour alone has a balanced accuracy of {scores}; chance is {chance:.2f}."
            if scores
            else ""
        )

    @property
    def missing_sentence(self) -> str:
        (boxes, searched), every = self.missing, len(self.table.images)
        where = f"in a sample of {searched:,} of the {every:,} photos" if searched < every else "in the photos"
        return f"{counted(len(boxes), 'place')} {where} may lack a box." if searched else ""

    @property
    def doubtful_sentence(self) -> str:
        return f"{counted(len(self.doubtful), 'label')} may be worth a look." if len(self.doubtful.columns) else ""

    def as_json(self) -> str:
        content = {
            "images": len(self.table.images),
            "groups": self.table.images["group"].nunique(),
            "level": self.table.level,
            "objects": dict(self.classes[["class", "objects"]].to_numpy().tolist()),
            "groups_by_class": dict(self.classes[["class", "groups"]].to_numpy().tolist()),
            "problems": [
                {"kind": note.kind, "message": note, "images": note.images, "cases": note.cases}
                for note in self.problems
            ],
            "inputs": self.inputs,
            "repeated_fields": self.table.repeats,
            "label_draft": self.label_draft,
            "background": self.background,
            "doubtful_labels": self.doubtful.head(MOST_DOUBTFUL).to_dict("records"),
            "missing_boxes": self.missing.boxes.head(MOST_DOUBTFUL).to_dict("records"),
        }
        return json.dumps(content, indent=1, ensure_ascii=False)


def default_folder(data: Path) -> Path:
    """Named after the data's folder, and after those above it too where another set has that name."""
    parts = data.resolve().parts[1:] or ("root",)
    names = ["-".join(parts[-depth:]) for depth in range(1, min(3, len(parts)) + 1)]
    return free_folder([Path("audits", name) for name in (*names, f"{parts[-1]}-{digest(parts)[:6]}")], data)


@named_as_flags()
def audit(source: Source, out: Path) -> Audit:
    """Writes `report.html`, `audit.json` and the tables of docs/audit.md into `out`."""
    output = Output(out, "audit", Path(str(source.root or "")))
    with tempfile.TemporaryDirectory() as scratch:
        result = _examine(source, Path(scratch))
    with output.writing() as folder:
        write_text(folder / "audit.json", result.as_json())
        write_csv(result.groups, folder / "groups.csv")
        write_csv(result.doubtful, folder / "doubtful_labels.csv")
        if result.missing.photos:
            write_csv(result.missing.boxes, folder / "missing_boxes.csv")
        write_csv(result.images, folder / "images.csv")
        write_text(folder / "report.html", audit_page(result, MOST_DOUBTFUL, folder))
    return result


def _examine(source: Source, cache: Path) -> Audit:
    table = load_table(source, cache, cache, lenient=True)
    particles = table.objects[table.objects["role"] == "object"].join(table.images, on="image")
    classes = labels.counts_by_class(particles)
    draft = labels.lookalike_labels(particles["label"].value_counts())
    problems = [*(note for note in table.notes if note.kind), *labels.crossings(table)]
    problems += [*labels.conflicting_copies(table), *labels.scarce_classes(classes, table.group_noun)]
    problems += [labels.spelling_note(draft)] if draft else []
    groups = pd.crosstab(particles["group"], particles["label"]).rename_axis(index="(group)", columns=None)
    result = Audit(table, classes, groups.reset_index(), problems, draft)
    if particles["image"].nunique() < 2:
        problems.append(
            Note(
                "Fewer than two images have objects, so the checks for wrong labels and background shortcuts were "
                "skipped.",
                "not checked",
            )
        )
        return result
    if table.boxed:
        try:
            result.missing = missing_boxes(photos_of(table, source))
        except UserError as error:
            problems.append(Note(f"Missing boxes were not looked for: {error}", "not checked"))
    if len(classes) < 2:
        problems.append(
            Note(
                "There are fewer than two classes, so the checks for wrong labels and background shortcuts were "
                "skipped.",
                "not checked",
            )
        )
        return result

    crops = crops_of(table, source)
    result.background = scores = pixels.background_scores(crops, cache)
    if max(scores.values()) > scores["chance"] + SHORTCUT * (1 - scores["chance"]):
        advice = "A model can name the class without looking at the particle: trust only scores well above these."
        problems.append(Note(f"{result.background_sentence} {advice}", "shortcut"))
    try:
        result.doubtful = pixels.doubtful_labels(crops, cache)
    except UserError as error:
        problems.append(Note(f"Wrong labels were not looked for: {error}", "not checked"))
    return result
