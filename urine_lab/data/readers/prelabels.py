"""The mark by which a file of predictions is known. It is no label file until a person has saved it.

Each mark holds a digest of the file: labelling tools drop it when they save, and an edit by hand no longer fits it.
"""

import hashlib
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from urine_lab.data.table import CORNERS
from urine_lab.data.worksheets import MAX_BYTES

UNSAVED = "Predicted by Urine Lab, and not yet saved by a person: "
_JSON_MARKED = re.compile(rf"(?<={UNSAVED})[0-9a-f]{{16}}".encode())
_YOLO_DIGITS = 8
# Version 0.2.0 left no mark, but no labelling tool writes just these tags.
_UNMARKED = re.compile(
    rb"<annotation>\n  <folder.*\n  <filename>.*\n  <path>.*\n  <size>\n(?:    <.*\n){3}  </size>\n"
    rb"(?:  <object>\n    <name>.*\n    <pose>Unspecified</pose>\n    <truncated>0<.*\n    <difficult>0<.*\n"
    rb"    <bndbox>\n(?:      <.*\n){4}    </bndbox>\n  </object>\n)*</annotation>"
)


def _digest(content: bytes) -> str:
    return hashlib.sha256(b"".join(content.split())).hexdigest()[:16]


def marked_xml(root: ElementTree.Element) -> str:
    ElementTree.indent(root)
    content = ElementTree.tostring(root, encoding="unicode")
    return f"{content}\n<!-- {UNSAVED}{_digest(content.encode())} -->\n"


def marked_json(content: str) -> str:
    """`content` has UNSAVED as a value near its beginning."""
    return content.replace(UNSAVED, UNSAVED + _digest(content.encode()), 1)


def _yolo_mark(content: bytes) -> str:
    return str(int(_digest(content), 16))[-_YOLO_DIGITS:]


def marked_yolo(content: str) -> str:
    """The format has no comments, so the mark is further decimals of the last number."""
    return f"{content}{_yolo_mark(content.encode())}\n"


def unsaved_prelabels(root: Path, files: list[str]) -> list[str]:
    predicted: dict[Path, Any] = {}

    def is_unsaved(path: Path) -> bool:
        if (suffix := path.suffix.lower()) not in (".xml", ".json", ".txt") or path.stat().st_size >= MAX_BYTES:
            return False
        content = path.read_bytes()
        if suffix == ".txt":
            return content.rstrip()[-_YOLO_DIGITS:] == _yolo_mark(content.rstrip()[:-_YOLO_DIGITS]).encode()
        if suffix == ".json":
            mark = _JSON_MARKED.search(content, endpos=1000)
            return mark is not None and mark[0].decode() == _digest(_JSON_MARKED.sub(b"", content, 1))
        labels, _, comment = content.rpartition(f"<!-- {UNSAVED}".encode())
        if _UNMARKED.fullmatch(content):
            return _is_unedited(path.absolute(), content, predicted)
        return bool(labels) and _digest(labels).encode() in comment

    return [name for name in files if is_unsaved(root / name)]


def _is_unedited(path: Path, content: bytes, predicted: dict[Path, Any]) -> bool:
    """Of a file without a mark. `predicted` keeps the boxes of each `--out` that has been looked at."""
    out = next((folder.parent for folder in path.parents if folder.name == "voc"), path.parent)
    if out not in predicted:
        predicted[out] = _predicted_boxes(out / "particles.csv")
    stem = path.relative_to(out).with_suffix("").as_posix().removeprefix("voc/")
    return (boxes := predicted[out]) is None or _is_as_predicted(content, boxes.get(stem, []))


def _predicted_boxes(path: Path) -> dict[str, list[list[Any]]] | None:
    try:
        rows = pd.read_csv(
            path, usecols=["image", "label", *CORNERS], dtype={"image": str, "label": str}, na_filter=False
        )
    except (OSError, ValueError):
        return None
    rows[["image", "label"]] = rows[["image", "label"]].replace(r"^'", "", regex=True)
    stems = rows["image"].str.replace(r"\.\w+$", "", regex=True)
    return {str(stem): own[["label", *CORNERS]].to_numpy().tolist() for stem, own in rows.groupby(stems)}


def _is_as_predicted(content: bytes, boxes: list[list[Any]]) -> bool:
    try:
        written = [
            (element.findtext("name"), [float(element.findtext(f"bndbox/{corner}", "")) for corner in CORNERS])
            for element in ElementTree.fromstring(content).iter("object")
        ]
    except (ElementTree.ParseError, ValueError):
        return False
    return len(written) == len(boxes) and all(
        label == box[0] and max(abs(a - b) for a, b in zip(corners, box[1:], strict=True)) < 0.51
        for (label, corners), box in zip(written, boxes, strict=True)
    )
