"""Each module here that has a `LAYOUT` is a `dataset.format`."""

import pkgutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from urine_lab.data.images import is_image, list_files, other_formats
from urine_lab.data.readers.reading import Layout, Reading
from urine_lab.errors import UserError


def _layouts() -> dict[str, Layout]:
    modules = {found.name: import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)}
    layouts = [(name, module.LAYOUT) for name, module in modules.items() if hasattr(module, "LAYOUT")]
    return dict(sorted(layouts, key=lambda named: named[1].rank))


def read(root: Path, layout: str) -> Reading:
    layouts = _layouts()
    if layout != "auto" and layout not in layouts:
        raise UserError(f"dataset.format={layout}: choose auto, {', '.join(layouts)}.")
    files = list_files(root)
    if not any(map(is_image, files)):
        raise UserError(f"{root} holds no images (JPEG, PNG, BMP, TIFF or WebP). Check dataset.root.")
    candidates = list(layouts.values()) if layout == "auto" else [layouts[layout]]
    for candidate in candidates:
        if reading := candidate.read(root, files):
            return replace(reading, notes=[*reading.notes, *other_formats(files)])
    raise UserError(f"Found no labels in {root}. Expected {'; or '.join(each.expects for each in candidates)}.")
