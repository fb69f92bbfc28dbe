"""What the benchmarks share."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import pandas as pd
import psutil
import torch
from hydra import compose, initialize_config_dir
from omegaconf import DictConfig

from urine_lab.core.devices import device_name
from urine_lab.core.settings import CONF
from urine_lab.core.tables import write_csv
from urine_lab.data.crops import Crops, crops_of
from urine_lab.data.loading import load_table
from urine_lab.data.source import Source
from urine_lab.study.grid import expand
from urine_lab.study.overrides import Composer
from urine_lab.study.plan import Plan, make_plan

RESULTS = Path(__file__).parent / "results"
RUN = [sys.executable, str(Path(__file__).parents[1] / "run.py")]
VERSIONED = ["urine-lab", "torch", "timm", "pytorch-lightning", "mlflow", "optuna", "augmentor", "scikit-learn"]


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


def once(seconds: Callable[[], float], kept: Path) -> float:
    """From that file, if they have been measured before."""
    if not kept.exists():
        kept.write_text(json.dumps(seconds()))
    return json.loads(kept.read_text())


def measure_once(command: list[str], kept: Path) -> float:
    return once(lambda: measure(command).seconds, kept)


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


def other_rows(name: str, column: str, measured: list[str]) -> list[dict[Any, Any]]:
    """Those of a published table that are not being measured again."""
    rows = pd.read_csv(path).to_dict("records") if (path := RESULTS / f"{name}.csv").exists() else []
    return [row for row in rows if row[column] not in measured]


def publish(name: str, table: pd.DataFrame) -> None:
    write_csv(table, RESULTS / f"{name}.csv")
    print(table.to_string(index=False))
    note_origin(name, Path(sys.argv[0]).stem)


def note_origin(table: str, module: str) -> None:
    cards = [device_name(f"cuda:{index}") for index in range(torch.cuda.device_count())]
    row = {
        "table": table,
        "command": f"python -m experiments.{module}",
        "date": date.today().isoformat(),
        "hardware": ", ".join([f"{joblib.cpu_count()} cores of {device_name('cpu')}", *cards]),
        "versions": ", ".join(f"{name} {metadata.version(name)}" for name in VERSIONED),
    }
    path = RESULTS / "origins.csv"
    rows = pd.concat([*([pd.read_csv(path)] if path.exists() else []), pd.DataFrame([row])])
    write_csv(rows.drop_duplicates("table", keep="last").sort_values("table"), path)
