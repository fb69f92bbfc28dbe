"""What is doubtful about a table's labels and groups, without looking at a pixel."""

import difflib
import itertools
import re
from collections.abc import Iterable, Iterator
from functools import partial

import pandas as pd

from urine_lab.core.errors import counted, some
from urine_lab.data.notes import Note
from urine_lab.data.table import Table

# A class needs one in each of training, validation and test.
FEWEST_GROUPS = 3
# A class comes from few groups, too, if two hold this share of it.
DOMINANT = 0.8
SIMILAR = 0.85


def counts_by_class(particles: pd.DataFrame) -> pd.DataFrame:
    by_group = particles.groupby(["label", "group"]).size().sort_values(ascending=False).groupby("label")
    table = pd.DataFrame({"objects": by_group.sum(), "images": particles.groupby("label")["image"].nunique()})
    table = table.assign(groups=by_group.size(), in_two_groups=by_group.head(2).groupby("label").sum() / by_group.sum())
    return table.rename_axis("class").reset_index()


def scarce_classes(classes: pd.DataFrame, noun: str) -> Iterator[Note]:
    for name, _, _, groups, share in classes.itertuples(index=False):
        if groups < FEWEST_GROUPS:
            cause = f"is in only {counted(groups, noun)}, so it cannot be trained, validated and tested"
        elif share >= DOMINANT:
            cause = f"has {share:.0%} of its objects in two {noun}s, so its score will depend mostly on those two"
        else:
            continue
        yield Note(f"The class {name} {cause}. Add specimens, or merge or ignore it.", "few groups")


def lookalike_labels(counts: pd.Series) -> dict[str, str]:
    """Each label that looks like another spelling of a commoner one, and that one."""

    def words(label: str) -> list[str]:
        return [word.removesuffix("s") for word in re.findall(r"[^\W_\d]+|\d+", label.casefold())]

    def is_slip(word: str, other: str, *, seldom: bool) -> bool:
        # A number, a prefix or a suffix makes another class: cast1 and cast2, dysmorphic and isomorphic, epithn.
        if word == other or word[:2] != other[:2] or word.isdigit():
            return word == other
        extends = word.startswith(other) or other.startswith(word)
        return (seldom or not extends) and difflib.SequenceMatcher(None, word, other).ratio() >= SIMILAR

    merged: dict[str, str] = {}
    for common, rare in itertools.combinations(counts.sort_values(ascending=False, kind="stable").index, 2):
        one, other = words(common), words(rare)
        alike = partial(is_slip, seldom=counts[rare] <= counts[common] / 20)
        if "".join(one) == "".join(other) or (len(one) == len(other) and all(map(alike, one, other))):
            merged.setdefault(rare, merged.get(common, common))
    return merged


def spelling_note(merged: dict[str, str]) -> Note:
    draft = ",".join(f"{rare}:{common}" for rare, common in merged.items())
    listed = some((f"{rare} like {common}" for rare, common in merged.items()), 20)
    return Note(f"Labels look alike: {listed}. If they are one class, set 'dataset.labels={{{draft}}}'.", "spelling")


def crossings(table: Table) -> Iterator[Note]:
    """What the publisher's partitions have on both sides."""
    images = table.images[table.images["partition"] != ""]
    partitions = images["partition"].to_dict()

    def crossing(sets: Iterable[Iterable[str]]) -> list[list[str]]:
        listed = ([name for name in names if name in partitions] for names in sets)
        return [names for names in listed if len({partitions[name] for name in names}) > 1]

    def alike_in(column: str) -> list[list[str]]:
        return crossing(images.index.groupby(images[column]).values())

    found = {"identical image": alike_in("digest"), "repeated field": crossing(table.repeats)}
    found[table.level] = alike_in("own_id")
    explained = {name for sets in found.values() for names in sets for name in names}
    found["other group"] = [names for names in alike_in("group") if explained.isdisjoint(names)]
    for noun, sets in ((noun, sets) for noun, sets in found.items() if sets):
        ids = (images["own_id"][names[0]] if noun == table.level else " = ".join(names[:3]) for names in sets)
        text = f"The given split leaks: it has {counted(len(sets), noun)} in more than one partition ({some(ids, 3)})."
        yield Note(f"{text} Use split=repeated, not split=official.", "leak", cases=sets)


def conflicting_copies(table: Table) -> Iterator[Note]:
    if not table.boxed:
        objects = table.objects.join(table.images, on="image")
        disputed = objects[objects.groupby("digest")["label"].transform("nunique") > 1]
        if len(disputed):
            text = f"Identical images have different labels: {some(disputed['image'])}. Keep one."
            yield Note(text, "conflicting", cases=disputed.groupby("digest")["image"].unique())
