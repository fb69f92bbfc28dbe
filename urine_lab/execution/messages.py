"""What passes between a study and its workers, besides the share that a run has done and its record."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from urine_lab.runs.runner import Run
from urine_lab.tasks.base import Curves


@dataclass(frozen=True)
class Work:
    run: Run
    folder: Path
    bundle_folder: Path | None = None


class Learnt(NamedTuple):
    curves: Curves  # so far
