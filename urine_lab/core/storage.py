"""Content digests, and writes that a kill cannot leave half done."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

from urine_lab.core.terminal import say

if TYPE_CHECKING:
    import numpy as np

# What NumPy, JSON and Parquet raise for a file that is cut short
DAMAGE = (ValueError, EOFError, BadZipFile)


def digest(*values: Any) -> str:
    """A short name for plain values, the same on every machine."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def array_digest(array: "np.ndarray") -> str:
    return digest(hashlib.sha256(array.data if array.flags.c_contiguous else array.tobytes()).hexdigest(), array.shape)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a folder, and give it the target's name once it is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial{target.suffix}")
    try:
        yield scratch
        os.replace(scratch, target)
    except OSError as error:
        # A full disk names no file.
        if error.errno and not error.filename:
            error.filename = str(target)
        raise
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_folder(target: Path, is_own: Callable[[str], bool]) -> Iterator[Path]:
    """Yield an empty folder that replaces the target once it is whole. Files that others put there are kept."""
    token = uuid.uuid4().hex
    scratch, earlier = (target.with_name(f".{token}.{state}") for state in ("partial", "replaced"))
    with atomic(scratch) as folder:
        folder.mkdir()
        yield folder
    if target.exists():
        for path in target.iterdir():
            if not is_own(path.name):
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, scratch / path.name)
        target.rename(earlier)
    scratch.rename(target)
    shutil.rmtree(earlier, ignore_errors=True)


def write_text(target: Path, text: str) -> None:
    with atomic(target) as scratch:
        scratch.write_text(text, encoding="utf-8")


def discard_damaged(path: Path) -> None:
    say(f"{path} is damaged, and is made again.", "yellow")
    path.unlink(missing_ok=True)


def cached[Content](path: Path, write: Callable[[Path], object], read: Callable[[Path], Content]) -> Content:
    """Read a file, after writing it if it is missing or damaged."""
    if path.exists():
        try:
            return read(path)
        except DAMAGE:
            discard_damaged(path)
    with atomic(path) as scratch:
        write(scratch)
    return read(path)
