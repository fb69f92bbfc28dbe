"""One run: from its settings to its record."""

import errno
import platform
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from urine_lab.core.code import OURS, code_of, code_of_targets, commit
from urine_lab.core.devices import device_name
from urine_lab.core.errors import UserError
from urine_lab.core.parts import place_in_own_code, targets_in
from urine_lab.core.storage import array_digest, digest, write_text
from urine_lab.core.tables import write_csv
from urine_lab.core.version import __version__
from urine_lab.runs.bundle import save_bundle
from urine_lab.runs.manifest import manifest_of, trained_ids
from urine_lab.runs.origin import Origin
from urine_lab.runs.records import PREDICTIONS_FILE, RECORD_FILE, Arm, Record
from urine_lab.runs.validated import Validated, pooled
from urine_lab.tasks.base import CHECKPOINT_FILE, Fitted, Job, Task
from urine_lab.tasks.training import WITHOUT_EFFECT

if TYPE_CHECKING:
    from pytorch_lightning import Callback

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
    origin: Origin | None = None

    @cached_property
    def identity(self) -> dict[str, Any]:
        job = self.job
        settings = {
            "model": self.task.identity(job.policy),
            "aug": job.policy.identity(),
            "callbacks": list(job.callbacks.items()),
            "trainer": {name: value for name, value in job.trainer_options.items() if name not in WITHOUT_EFFECT},
        }
        return {
            "code": self.code(settings),
            **settings,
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

    def code(self, settings: dict[str, Any]) -> dict[str, str]:
        """A digest of what trains and scores it, for our package and for each module that the settings name."""
        named = code_of_targets([*targets_in(settings), *filter(None, [self.task.target])])
        ours = [kind.__module__ for kind in type(self.task).__mro__ if kind.__module__.startswith(f"{OURS}.")]
        return named | {OURS: digest(code_of(__name__, *ours), named.get(OURS))}


def execute(
    run: Run, folder: Path, device: str = "cpu", bundle_folder: Path | None = None, callbacks: Sequence["Callback"] = ()
) -> Record:
    """Train, score and write the record. A failure is recorded too, and the traceback kept beside it."""
    started = time.time()
    # Every refit of a study has the same folder, and must not meet another's checkpoint.
    own_folder = folder if folder.name == run.id else folder / run.id
    (folder / RECORD_FILE).unlink(missing_ok=True)
    (folder / "traceback.txt").unlink(missing_ok=True)
    try:
        _refuse_other_code(run)
        fitted = run.task.fit(run.job, device, callbacks, own_folder)
        fields = run.calibration or _score(run, fitted, folder)
        if bundle_folder:
            inherited = run.origin.ids if run.origin else []
            ids = None if inherited is None else sorted({*trained_ids(run.job), *inherited})
            save_bundle(bundle_folder, _manifest(run, fields), fitted, ids)
        learnt = {
            name: getattr(fitted, name) for name in ("curves", "kept_share", "candidates") if hasattr(fitted, name)
        }
        record = _write(run, folder, started, "finished", environment=_about(device), **learnt, **fields)
    except Exception as error:
        cause = explain(error)
        write_text(folder / "traceback.txt", traceback.format_exc())
        return record_failure(run, folder, started, cause)
    (own_folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    with suppress(OSError):
        own_folder.rmdir()
    return record


def _refuse_other_code(run: Run) -> None:
    """A worker imports the code later than its study did, and perhaps on another machine."""
    planned, here = run.identity["code"], run.code(run.identity)
    if changed := [name for name in planned if here.get(name) != planned[name]]:
        raise UserError(f"The code of {', '.join(changed)} has changed since this study started. Start it again.")


def record_failure(run: Run, folder: Path, started: float, error: str) -> Record:
    return _write(run, folder, started, "failed", error=error)


def explain(error: Exception) -> str:
    """Why one run failed. A full disk is raised again, since it would fail them all."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        raise error
    # On a CPU, PyTorch has no class of its own for it.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return f"Out of memory: {MEMORY_ADVICE}."
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}{place_in_own_code(error)}"


def _write(run: Run, folder: Path, started: float, status: Any, **fields: Any) -> Record:
    seconds = time.time() - started
    record = Record(id=run.id, status=status, started=started, seconds=seconds, identity=run.identity, **fields)
    record.write(folder / RECORD_FILE)
    return Record.read(folder / RECORD_FILE)


def _score(run: Run, fitted: Fitted, folder: Path) -> dict[str, Any]:
    # The runs of a search have no test rows.
    partitions = {name: rows for name, rows in {"val": run.job.val, "test": run.test}.items() if len(rows)}
    fields, predictions = run.task.score(fitted, run.job, partitions, timed=run.timed)
    write_csv(predictions, folder / PREDICTIONS_FILE)
    return fields | {"predictions_bytes": (folder / PREDICTIONS_FILE).stat().st_size}


def _manifest(run: Run, fields: dict[str, Any]) -> Any:
    details: dict[str, Any] = {"synthetic": run.synthetic, "version": __version__}
    details["validated"] = run.validated if run.calibration else pooled([fields["per_class"]])
    details |= {"arm": run.arm.name, "arm_runs": digest(run.arm.runs)} if run.arm else {}
    manifest = manifest_of(run.id, run.task, run.job, fields, **details)
    manifest.tested_images = sorted(run.job.data.rows["digest"].iloc[run.test].unique())
    if run.origin:
        manifest.started_from = run.origin.manifest.run_id
        manifest.trained_images = sorted({*manifest.trained_images, *run.origin.manifest.trained_images})
    return manifest


def _about(device: str) -> dict[str, str]:
    return {
        "device": device_name(device),
        "python": platform.python_version(),
        "threads": str(torch.get_num_threads()),
        "urine-lab": __version__,
        "commit": commit(),
        **{name: version(name) for name in ("torch", "timm", "pytorch-lightning", "scikit-learn")},
    }
