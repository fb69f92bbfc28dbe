"""Pixels in a file that is made once, and that workers share through the page cache."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from urine_lab.core.storage import cached


def cached_bytes(path: Path, shape: tuple[int, ...], parts: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The uint8 array that the parts make up. They are written one by one, so it may be larger than memory."""

    def write(scratch: Path) -> None:
        with scratch.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            file.writelines(part.tobytes() for part in parts())

    return cached(path, write, lambda whole: np.asarray(np.load(whole, mmap_mode="c")))
