"""Telling, of the files that no reader took, those that may hold labels from those that do not."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from urine_lab.core.errors import UserError, counted, some
from urine_lab.data.columns import role_of
from urine_lab.data.file_index import comparable
from urine_lab.data.images import SUFFIXES, is_image
from urine_lab.data.readers.pairing import stem_of
from urine_lab.data.readers.yolo_exports import is_class_list
from urine_lab.data.sheets import read_workbook
from urine_lab.data.worksheets import SHEET_SUFFIXES

_LOOKED_AT = 1_000_000  # bytes of each file
_OF_LABELLING_TOOLS = (".geojson", ".roi", ".qpdata", ".xls", ".ods", ".numbers", ".tfrecord", "_seg.npy", "roiset.zip")
_BINARY = (".npy", ".npz", ".mat", ".pkl", ".zip", ".h5")
_STRUCTURED = (".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml")
_GEOMETRY = r"""["<](bbox|bndbox|bounding_?box|boxes|polygon|shapes|regions|x_?min|rectanglelabels)\b"""
_LABELS = (
    r"""(?m)(["<]|^[\s-]*)(annot|label|class|categor|object|tag|point|coord|marker|roi|type|x\b)"""
    r"""|\[(\s*[-\d.]+\s*,){3}"""
)
_IMAGE_NAME = rf"\.({'|'.join(suffix[1:] for suffix in SUFFIXES)})\b"
_MASK_FOLDER = r"(.*[ _-])?(masks?|labels?|annotations?|gt|ground.?truths?|seg|segmentation.*)"
_LABEL_FOLDER = r"(?i).*(label|annot|yolo|voc|mask).*"


def mask_images(files: Sequence[str]) -> list[str]:
    """Pictures of labels: named like a photo, in a folder such as masks/ or with an ending such as _mask."""
    images = list(filter(is_image, files))
    in_folder = {name for name in images if any(re.fullmatch(_MASK_FOLDER, f.lower()) for f in name.split("/")[:-1])}
    photos = {stem_of(name) for name in images if name not in in_folder}
    bare = {name: re.sub(r"[ _.-](cp_)?(masks?|labels?|seg|gt)$", "", stem_of(name)) for name in images}
    return [name for name in images if (name in in_folder or bare[name] != stem_of(name)) and bare[name] in photos]


class Strays:
    def __init__(self, root: Path, images: Sequence[str]) -> None:
        self._root, self._stems = root, set(map(stem_of, images))

    def may_hold_labels(self, name: str) -> bool:
        path, lowered = self._root / name, name.lower()
        of_a_photo = stem_of(name) in self._stems
        if is_image(name) or lowered.endswith(_OF_LABELLING_TOOLS) or (of_a_photo and lowered.endswith(_BINARY)):
            return True
        if lowered.endswith(SHEET_SUFFIXES):
            return of_a_photo or self._is_label_sheet(path)
        if lowered.endswith(_STRUCTURED):
            text = _start_of(path)
            about_photos = (
                of_a_photo or re.search(_IMAGE_NAME, text) or self._names_photos(re.findall(r'"([^"]*)"', text))
            )
            return bool(re.search(_GEOMETRY, text) or (about_photos and re.search(_LABELS, text)))
        if lowered.endswith(".txt") and "/imagesets/" not in f"/{lowered}":
            return self._is_label_text(_start_of(path), of_a_photo, is_class_list(name))
        return False

    def _is_label_text(self, text: str, of_a_photo: bool, lists_classes: bool) -> bool:
        lines = list(filter(None, map(str.strip, text.splitlines())))
        # Cameras write their settings beside each photo.
        settings = sum(bool(re.match(r"[^\W\d][^=:]*[=:]|\[.*\]$", line)) for line in lines)
        if of_a_photo and not lists_classes:
            return settings < len(lines) / 2
        of_numbers = sum(len(re.findall(r"(?<![\w.])-?\d+(?:\.\d+)?(?![\w.])", line)) >= 4 for line in lines)
        with_more = sum(bool(re.search(_IMAGE_NAME + r"[\s,;]+\S", line)) for line in lines)
        return max(of_numbers - settings, with_more) > len(lines) / 2

    def _is_label_sheet(self, path: Path) -> bool:
        try:
            tables = list(read_workbook(path, lambda _: False).others.values())
        except UserError:
            return path.suffix.lower().startswith(".xls") or bool(re.search(f"{_IMAGE_NAME}|xmin", _start_of(path)))
        for rows in tables:
            if any(re.search(_IMAGE_NAME, cell.lower()) for row in rows for cell in row):
                return True
            if any(
                len({role_of(cell)[0] for cell in row} & {"file", "xmin", "ymin", "x", "y", "label"}) > 1
                for row in rows
            ):
                return True
            columns = (pd.DataFrame(rows)[at].dropna() for at in range(max(map(len, rows))))
            if any(self._names_photos(column[column != ""].tolist(), most=True) for column in columns):
                return True
        return False

    def _names_photos(self, cells: list[str], *, most: bool = False) -> bool:
        """By stems alone. A few numbers, as in a list of class numbers, fit numbered photos by chance."""
        named = {comparable(cell.strip()) for cell in cells} & self._stems
        if any(not stem.isdigit() for stem in named):
            return True
        return most and len(named) >= min(len(self._stems), 20, max(5, len(set(cells)) - 2))

    def beside_the_root(self) -> list[str]:
        """Folders of labels next to the data folder, as where the images/ of an export was given."""
        parent = self._root.resolve().parent
        if not os.access(parent, os.R_OK):
            return []
        folders = (path for path in parent.iterdir() if re.fullmatch(_LABEL_FOLDER, path.name) and path.is_dir())
        return [
            str(folder)
            for folder in folders
            if folder != self._root.resolve()
            and any(
                stem_of(name) in self._stems and name.lower().endswith((".txt", ".xml", ".json"))
                for _, _, names in os.walk(folder)
                for name in names
            )
        ]


def _start_of(path: Path) -> str:
    """Only searched for ASCII, whatever its encoding."""
    with path.open("rb") as file:
        return file.read(_LOOKED_AT).replace(b"\0", b"").decode("ascii", "ignore").lower()


def summarise(names: Iterable[str]) -> str:
    """Many files of a kind are counted, so that they do not hide a single one of another."""
    kinds = defaultdict(list)
    for name in names:
        kinds[os.path.splitext(name)[1].lower()].append(name)
    parts = []
    for suffix, own in kinds.items():
        folders = defaultdict(list)
        for name in own:
            folders[posixpath.dirname(name)].append(name)
        for members in folders.values() if len(folders) <= 4 else [own]:
            parts += (
                members if len(members) <= 4 else [f"{counted(len(members), f'{suffix} file')} ({members[0]}, ...)"]
            )
    return some(parts, 30)
