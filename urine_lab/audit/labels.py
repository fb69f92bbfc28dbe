"""What is doubtful about a table's labels and groups, without looking at a pixel."""

import difflib
import itertools
import re
from collections.abc import Iterator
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


def scarce_classes(classes: pd.DataFrame, level: str) -> Iterator[Note]:
    for name, _, _, groups, share in classes.itertuples(index=False):
        if groups < FEWEST_GROUPS:
            cause = f"is in only {counted(groups, level)}, so it cannot be trained, validated and tested"
        elif share >= DOMINANT:
            cause = f"has {share:.0%} of its objects in two {level}s, so its score will turn on them"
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
    copies = [list(names) for names in images.index.groupby(images["digest"]).values() if len(names) > 1]
    members = [list(names) for names in images.index.groupby(images["group"]).values()]
    for noun, sets in (("identical image", copies), ("repeated field", table.repeats), (table.level, members)):
        crossing = [names for names in sets if images["partition"].reindex(list(names)).nunique() > 1]
        if crossing:
            first_of_each = (images["partition"].reindex(list(names)).drop_duplicates().index for names in crossing)
            shown = [name for names in first_of_each for name in names]
            text = f"The given split leaks: it has {counted(len(crossing), noun)} in more than one partition"
            yield Note(f"{text} ({some(shown, 4)}). Use split=repeated, not split=official.", "leak", shown)


def conflicting_copies(table: Table) -> Iterator[Note]:
    if not table.boxed:
        labels = table.objects.join(table.images, on="image").groupby("digest")["label"].transform("nunique")
        if len(names := table.objects["image"][labels > 1]):
            yield Note(f"Identical images have different labels: {some(names)}. Keep one.", "conflicting", names)
