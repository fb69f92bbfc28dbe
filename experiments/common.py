"""What the benchmarks share."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import psutil
from hydra import compose, initialize_config_dir
from omegaconf import DictConfig

from urine_lab.data.crops import Crops, crops_of
from urine_lab.data.loading import load_table
from urine_lab.data.source import Source
from urine_lab.settings import CONF
from urine_lab.sweeps.grid import expand
from urine_lab.sweeps.overrides import Composer
from urine_lab.sweeps.plan import Plan, make_plan
from urine_lab.tables import write_csv

RESULTS = Path(__file__).parent / "results"
RUN = [sys.executable, str(Path(__file__).parents[1] / "run.py")]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def measure(command: list[str]) -> Cost:
    """Wall time, and the peak of the resident memory of the command and its workers, added up."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.2)
        if code := process.wait():
            raise subprocess.CalledProcessError(code, command)
    return Cost(round(time.perf_counter() - start, 1), round(peak / 1e9, 2))


def by_hydra(overrides: list[str]) -> DictConfig:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("config", overrides, return_hydra_config=True)


def configured(*overrides: str) -> Any:
    return Composer(by_hydra)(overrides).values


def planned(workdir: Path, *overrides: str) -> Plan:
    return make_plan(expand([f"workdir='{workdir}'", *overrides], by_hydra), "", sweep=True)


def dataset_crops(name: str, workdir: Path) -> Crops:
    source = Source(**configured(f"dataset={name}")["dataset"])
    return crops_of(load_table(source, workdir, workdir / ".cache"), source)


def publish(name: str, table: pd.DataFrame) -> None:
    write_csv(table, RESULTS / f"{name}.csv")
    print(table.to_string(index=False))
