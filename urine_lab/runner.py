"""One run: from its settings to its record."""

import json
import platform
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from urine_lab.bundle import Manifest, save_bundle
from urine_lab.data.table import CORNERS
from urine_lab.metrics.calibration import fit_temperature, probabilities
from urine_lab.metrics.classification import overall, per_class
from urine_lab.records import PREDICTIONS_FILE, RECORD_FILE, Record
from urine_lab.storage import array_digest, digest, write_text
from urine_lab.tables import write_csv
from urine_lab.tasks.base import Fitted, Job, Task

# Raise this with any change that alters a run's result, so that older records are not reused.
TRAINING_LOGIC_VERSION = 1


@dataclass(frozen=True)
class Run:
    task: Task
    job: Job
    test: np.ndarray
    synthetic: bool
    temperature: float | None = None  # given to a final refit, which has no validation data

    @cached_property
    def identity(self) -> dict[str, Any]:
        job = self.job
        return {
            "logic": TRAINING_LOGIC_VERSION,
            "model": self.task.identity(job.policy),
            "aug": job.policy.identity(),
            "budget": job.budget and asdict(job.budget),
            "data": job.crops.digest,
            "split": digest([array_digest(rows) for rows in (job.train, job.val, self.test)]),
            "seed": job.seed,
            "split_seed": job.split_seed,
            "temperature": self.temperature,
        }

    @cached_property
    def id(self) -> str:
        return digest(self.identity)


def execute(
    run: Run,
    folder: Path,
    device: str = "cpu",
    bundle_folder: Path | None = None,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Record:
    """Train, score and write the record. A failure is recorded too, and the traceback kept beside it."""
    started = time.time()
    try:
        fitted = run.task.fit(run.job, device, on_progress)
        results = _evaluate(run, fitted, folder) if run.temperature is None else {"temperature": run.temperature}
        if bundle_folder:
            save_bundle(bundle_folder, _manifest(run, results["temperature"]), fitted)
    except Exception as error:
        write_text(folder / "traceback.txt", traceback.format_exc())
        return record_failure(run, folder, started, f"{type(error).__name__}: {error}")
    (folder / "traceback.txt").unlink(missing_ok=True)
    return _write(
        run, folder, started, status="finished", curves=fitted.curves, environment=_environment(device), **results
    )


def record_failure(run: Run, folder: Path, started: float, error: str) -> Record:
    return _write(run, folder, started, status="failed", error=error)


def _write(run: Run, folder: Path, started: float, **fields: Any) -> Record:
    Record(id=run.id, started=started, seconds=time.time() - started, identity=run.identity, **fields).write(
        folder / RECORD_FILE
    )
    return Record.read(folder / RECORD_FILE)


def _evaluate(run: Run, fitted: Fitted, folder: Path) -> dict[str, Any]:
    crops, partitions = run.job.crops, {"val": run.job.val, "test": run.test}
    scores = {name: fitted.score_rows(rows) for name, rows in partitions.items()}
    if not all(np.isfinite(values).all() for values in scores.values()):
        raise FloatingPointError("the model's scores are not finite")
    temperature = fit_temperature(scores["val"], crops.targets[run.job.val])

    classes = pd.Index(crops.scored_classes)
    metrics: dict[str, float] = {}
    by_class, tables = {}, []
    for name, positions in partitions.items():
        rows = crops.rows.iloc[positions]
        truth = classes.get_indexer(pd.Index(rows["scored"]))
        # Rounded as the file will hold them, so that figures made from it agree with these.
        chances = probabilities(scores[name], temperature, crops.scored_as).round(8)
        metrics |= {f"{name}_{metric}": value for metric, value in overall(truth, chances).items()}
        by_class[name] = json.loads(per_class(truth, chances).set_index(classes).to_json(double_precision=15))
        described = rows[["image", *CORNERS, "group"]].assign(
            partition=name, label=rows["scored"], predicted=classes[chances.argmax(axis=1)]
        )
        tables.append(described.join(pd.DataFrame(chances, index=rows.index, columns="p_" + classes)))
    write_csv(pd.concat(tables).reset_index(names="crop"), folder / PREDICTIONS_FILE)
    return {"metrics": metrics, "per_class": by_class, "temperature": temperature}


def _manifest(run: Run, temperature: float) -> Manifest:
    crops = run.job.crops
    seen = crops.rows.iloc[np.concatenate([run.job.train, run.job.val])]
    return Manifest(
        run_id=run.id,
        model=run.task.model_dump(mode="json"),
        scored_as=crops.scored_as,
        temperature=temperature,
        margin=crops.margin,
        pixel_size=seen["pixel_size"].median() if seen["pixel_size"].notna().all() else None,
        synthetic=run.synthetic,
        trained_images=sorted(seen["digest"].unique()),
        # Digests, so that a shared model does not spell out patient ids.
        trained_groups=sorted(digest(group) for group in seen["group"].unique()),
    )


def _environment(device: str) -> dict[str, str]:
    return {
        "device": platform.machine() + " CPU" if device == "cpu" else torch.cuda.get_device_name(device),
        "threads": str(torch.get_num_threads()),
        **{name: version(name) for name in ("torch", "timm", "pytorch-lightning", "scikit-learn")},
    }
