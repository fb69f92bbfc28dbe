"""One run: from its settings to its record."""

import errno
import platform
import time
import traceback
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from urine_lab.bundle import save_bundle
from urine_lab.data.crops import Crops
from urine_lab.errors import UserError
from urine_lab.manifest import manifest_of, trained_ids
from urine_lab.records import PREDICTIONS_FILE, RECORD_FILE, Arm, Record
from urine_lab.scoring import score, time_crops
from urine_lab.storage import array_digest, digest, write_text
from urine_lab.tables import write_csv
from urine_lab.tasks.base import Fitted, Job, PrunedError, Task, Watch
from urine_lab.validated import Validated, pooled

# Raise this with any change that alters a run's result, so that older records are not reused.
TRAINING_LOGIC_VERSION = 2
MEMORY_ADVICE = "lower trainer.workers or trainer.micro_batch"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Run:
    task: Task
    job: Job[Any]
    test: np.ndarray
    synthetic: bool
    # The temperature or thresholds of a final refit, which has no validation data to fit them on
    calibration: dict[str, Any] | None = None
    timed: bool = False  # whether a classifier's time per image is wanted; a detector's is always taken
    # Of a final refit, for its bundle: its arm, and how that did on validation data
    arm: Arm | None = None
    validated: dict[str, Validated] | None = None

    @cached_property
    def identity(self) -> dict[str, Any]:
        job = self.job
        return {
            "logic": TRAINING_LOGIC_VERSION,
            "model": self.task.identity(job.policy),
            "aug": job.policy.identity(),
            "budget": job.budget and asdict(job.budget),
            "data": job.data.digest,
            "split": digest([array_digest(rows) for rows in (job.train, job.val, self.test)]),
            "seed": job.seed,
            "split_seed": job.split_seed,
            "temperature": None,
            **(self.calibration or {}),
            **({"timed": True} if self.timed else {}),
        }

    @cached_property
    def id(self) -> str:
        return digest(self.identity)


def execute(
    run: Run, folder: Path, device: str = "cpu", bundle_folder: Path | None = None, watch: Watch | None = None
) -> Record:
    """Train, score and write the record. A failure is recorded too, and the traceback kept beside it."""
    started, checkpoint = time.time(), folder / f"{run.id}.ckpt"
    (folder / RECORD_FILE).unlink(missing_ok=True)
    (folder / "traceback.txt").unlink(missing_ok=True)
    try:
        fitted = run.task.fit(run.job, device, replace(watch or Watch(), checkpoint=checkpoint))
        fields = run.calibration or _score(run, fitted, folder)
        if bundle_folder:
            validated = run.validated if run.calibration else pooled([fields["per_class"]])
            details: dict[str, Any] = {"synthetic": run.synthetic, "validated": validated}
            details |= {"arm": run.arm.name, "arm_runs": digest(run.arm.runs)} if run.arm else {}
            save_bundle(
                bundle_folder, manifest_of(run.id, run.task, run.job, fields, **details), fitted, trained_ids(run.job)
            )
        record = _write(run, folder, started, "finished", curves=fitted.curves, environment=_about(device), **fields)
    except PrunedError:
        record = _write(run, folder, started, "pruned")
    except Exception as error:
        cause = explain(error)
        write_text(folder / "traceback.txt", traceback.format_exc())
        return record_failure(run, folder, started, cause)
    checkpoint.unlink(missing_ok=True)
    return record


def record_failure(run: Run, folder: Path, started: float, error: str) -> Record:
    return _write(run, folder, started, "failed", error=error)


def explain(error: Exception) -> str:
    """Why one run failed. A full disk is raised again, since it would fail them all."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        raise error
    # On a CPU, PyTorch has no class of its own for it.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return f"Out of memory: {MEMORY_ADVICE}."
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def _write(run: Run, folder: Path, started: float, status: Any, **fields: Any) -> Record:
    seconds = time.time() - started
    record = Record(id=run.id, status=status, started=started, seconds=seconds, identity=run.identity, **fields)
    record.write(folder / RECORD_FILE)
    return Record.read(folder / RECORD_FILE)


def _score(run: Run, fitted: Fitted, folder: Path) -> dict[str, Any]:
    fields, predictions = score(fitted, run.job, run.test)
    if run.timed and isinstance(run.job.data, Crops):
        fields["metrics"]["ms_per_image"] = time_crops(run.task, fitted, run.job)
    write_csv(predictions, folder / PREDICTIONS_FILE)
    return fields | {"predictions_bytes": (folder / PREDICTIONS_FILE).stat().st_size}


def _about(device: str) -> dict[str, str]:
    return {
        "device": platform.machine() + " CPU" if device == "cpu" else torch.cuda.get_device_name(device),
        "threads": str(torch.get_num_threads()),
        **{name: version(name) for name in ("torch", "timm", "pytorch-lightning", "scikit-learn")},
    }
