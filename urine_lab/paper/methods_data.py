"""The methods text on the data and its splits."""

import numpy as np
import pandas as pd

from urine_lab.core.errors import counted
from urine_lab.data.crops import WINDOW
from urine_lab.data.splits import ALWAYS_TRAINED, ATTEMPTS, STARVED
from urine_lab.data.table import CORNERS, PARTITIONS
from urine_lab.paper.document import Block, Bullets, to_do
from urine_lab.paper.names import listed, paragraph, percent, quoted, readable_name, times, title
from urine_lab.paper.section import Section

_PUBLIC = {"umid": "UMID", "urised2k": "UriSed2K", "pollen23e": "POLLEN23E"}
_PARTITIONS = ("Training", "Validation", "Test")


def data(section: Section) -> list[Block]:
    comparison, rows = section.comparison, section.results.rows
    classes = section.results.class_sizes()
    cells = classes.assign(**{"class": classes["class"].map(readable_name)}).rename(columns=title)
    caption = paragraph(
        "The classes. A group that holds several classes is counted once for each.",
        comparison.synthetic and "SYNTHETIC DATA.",
    )
    table = section.methods_table("classes", caption, cells)
    size = f"{len(rows):,} crops of single particles"
    if section.detects:
        size = f"{len(rows):,} photos with {classes['boxes'].sum():,} labelled boxes"
    blocks: list[Block] = [
        paragraph(
            _source(section),
            f"The study used {size}, in {len(comparison.classes)} class{'es' if len(comparison.classes) > 1 else ''} "
            f"and {counted(rows['group'].nunique(), 'group')} ({table}).",
            comparison.caveat,
            *_labels(section),
            _cropping(section),
        )
    ]
    if comparison.notes:
        task = to_do(
            "put the exclusions into your own words, and remove any file name or id that could identify a patient"
        )
        blocks += [f"These notes were recorded when the data were read. {task}", Bullets(comparison.notes)]
    return blocks


def _source(section: Section) -> str:
    if section.comparison.synthetic:
        return "The images were synthetic, and were drawn by Urine Lab."
    if (name := section.config("dataset").get("name")) in _PUBLIC:
        gap = to_do("summarise how its images were acquired and labelled, and spell out its classes")
        return f"The images came from the public data set {_PUBLIC[name]} {section.cite(name)}. {gap}"
    source = f"The images came from the data set {quoted(section.comparison.dataset)}."
    return (
        f"{source} {to_do('describe the specimens, the microscope, who labelled the images, and the ethics approval')}"
    )


def _labels(section: Section) -> list[str]:
    labels, rows = section.config("dataset").get("labels") or {}, section.results.rows
    sentences = []
    if renamed := [f"{quoted(old)} as {quoted(new)}" for old, new in labels.items() if new]:
        sentences.append(f"Labels were merged or renamed: {listed(renamed)}.")
    if ignored := [quoted(old) for old, new in labels.items() if not new]:
        sentences.append(f"Objects labelled {listed(ignored)} were ignored.")
    if section.detects and ignored:
        sentences.append("They counted as neither object nor background, in training and in scoring.")
    if section.detects and section.config("dataset").get("points"):
        sentences.append(
            "Particles marked only by a point taught the detector their class and centre, but not their size. "
            "In scoring, a box on such a particle was neither right nor wrong."
        )
    if section.detects and (empty := (rows.filter(regex=r"^count_\d+$").sum(axis=1) == 0).sum()):
        sentences.append(f"Of the photos, {empty:,} held no labelled box.")
    if "trained" in rows and (fine := rows["trained"].nunique()) > len(section.comparison.classes):
        sentences.append(f"The model was trained on {fine} subclasses, whose probabilities were summed for each class.")
    return sentences


def _cropping(section: Section) -> str:
    rows, margin = section.results.rows, section.config("dataset").get("margin")
    if margin is None or not set(WINDOW) <= set(rows) or np.allclose(rows[WINDOW], rows[CORNERS], atol=0.01):
        return ""
    return (
        f"Each crop was cut as a square around the particle's box, with a margin of {percent(margin)} of the box's "
        "longer side on each side, as far as the photo reached."
    )


def splits(section: Section) -> list[Block]:
    comparison, rows, split = section.comparison, section.results.rows, section.config("split")
    caption = (
        f"The size of each partition{', as the range over the splits' if len(section.results.splits) > 1 else ''}."
    )
    table = section.methods_table("partitions", caption, _partitions(section))
    stratified = section.is_current and split.get("kind") in ("repeated", "kfold")
    seen = rows["group"][rows[ALWAYS_TRAINED]].nunique() if ALWAYS_TRAINED in rows else 0
    known = comparison.level == "patient" or comparison.caveat or comparison.leaky
    text = paragraph(
        _scheme(section) if split else "The records do not say how the splits were drawn.",
        stratified
        and "The groups were stratified by class. A draw was repeated, up to "
        f"{ATTEMPTS} times, if a partition got under {percent(STARVED)} of its expected share of any class.",
        seen and f"The {counted(seen, 'group')} that the starting model had seen were used only for training.",
        f"{table} gives the sizes of the partitions.",
        f"This protocol is {comparison.protocol}"
        if comparison.leaky
        else f"The data were grouped by {comparison.level}, and no group was in more than one partition of a split.",
        not known and to_do("say whether one patient can have contributed to several groups"),
    )
    return [text]


def _scheme(section: Section) -> str:
    split, rows, count = section.config("split"), section.results.rows, len(section.results.splits)
    kind, (train, val, _), seed = split["kind"], split["shares"], f"(seed {split['seed']})"
    ratio = "training, validation and test partitions in the ratio " + ":".join(f"{own:g}" for own in split["shares"])
    units = f"{section.comparison.unit}s" if kind == "random" else "groups"
    carved = f"the other {units} were divided about {train:g}:{val:g} into training and validation {seed}."
    if kind == "official":
        if "partition" in rows and (rows["partition"] == "val").any():
            return "The data set's own training, validation and test partitions were used."
        return f"The data set's own test partition was used, and {carved}"
    if kind == "held_out":
        return f"The test groups were those that the search for settings had set aside, and {carved}"
    if kind == "site":
        tested = section.results.tested_sites
        return f"Each of these sites was held out for testing in turn: {listed(tested)}. Each time, {carved}"
    if split.get("folds", kind == "kfold"):
        used = "Each fold was tested in turn" if count == split["count"] else f"Only {count} of them served for testing"
        return f"The {units} were divided into {split['count']} folds for cross-validation. {used}. Each time, {carved}"
    drawn = f"The {units} were divided at random, {times(count)}, into {ratio} {seed}."
    if kind == "nagai":
        return f"{drawn} As in earlier work {section.cite('nagai')}, a class with one group was divided by image."
    return drawn


def _partitions(section: Section) -> pd.DataFrame:
    results = section.results

    def span(counts: list[int]) -> str:
        return " to ".join(f"{count:,}" for count in dict.fromkeys([min(counts), max(counts)]))

    return pd.DataFrame(
        {
            "Partition": name,
            "Groups": span([len(set(results.groups[mask])) for mask in results.held_out(partition)]),
            title(f"{section.comparison.unit}s"): span(results.held_out(partition).sum(axis=1).tolist()),
        }
        for name, partition in zip(_PARTITIONS, PARTITIONS, strict=True)
    )
