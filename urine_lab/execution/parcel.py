"""A call as it reaches a cluster's worker, where the study's paths mean nothing."""

import io
import os
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import invalidate_caches
from pathlib import Path
from typing import Any, NamedTuple

from urine_lab.core.code import training_code
from urine_lab.core.errors import UserError
from urine_lab.execution.files import Files, read_files
from urine_lab.execution.messages import Tell, Work

_made: dict[str, Any] = {}  # a process serves one study


def _once(key: object, make: Callable[[], Any]) -> Any:
    if (name := repr(key)) not in _made:
        _made[name] = make()
    return _made[name]


class Outcome(NamedTuple):
    value: bytes  # pickled, so that the Dask worker need not import its class
    files: dict[str, bytes]
    failed: bool


@dataclass(frozen=True)
class Parcel:
    call: bytes  # of a device and a `Tell`; pickled by `Packer`
    study: str  # a name for this start of it
    training_code: str
    variables: dict[str, str]
    accelerator: Any
    cache: str  # the study's, with a folder named as `study` in it, which tells whether it is shared
    own_code: list[Files]
    weights: dict[tuple[str, str | None], Files]
    features: Files
    earlier: Files  # what an interrupted run has written
    # Of the worker: the folder for all studies, the one for this call's output, and which of its runs this is
    store: str = ""
    scratch: str = ""
    seat: int = 0

    def __call__(self, _: str, tell: Tell) -> Outcome:
        from urine_lab.core.devices import devices_for
        from urine_lab.runs.runner import explain

        if training_code() != self.training_code:
            raise UserError(
                "its Urine Lab code differs from this machine's. Install the same code there, and restart it"
            )
        try:
            os.environ.update(self.variables)
            devices, shared = devices_for(self.accelerator), os.access(Path(self.cache, self.study), os.R_OK)
            call = self._opened(Path(self.cache) if shared else Path(self.store, "cache"), tell)
            device = devices[self.seat % len(devices)]
            # Our own tasks make what their cache lacks, but a user's may count on `prepare`.
            if isinstance(call, Work) and (run := call.run).task.target and not shared:
                _once(run.task.cache_key(run.job), lambda: run.task.prepare(run.job, device))
            value = call(device, tell)
        except Exception as error:
            raise UserError(explain(error)) from error
        return Outcome(pickle.dumps(value), read_files(self.scratch), failed=bool(getattr(value, "error", "")))

    def _opened(self, cache: Path, tell: Tell) -> Any:
        from urine_lab.models.weights import weights_found

        store = Path(self.store)

        def file(files: Files) -> Path:
            return _once(files, lambda: files.fetch(store, tell) / next(iter(files.digests)))

        def data(table: Files) -> Any:
            samples, images = pickle.loads(file(table).read_bytes())
            return replace(samples, root=images.fetch(store, tell))

        def load(reference: tuple[str, Any]) -> Any:
            kind, what = reference
            if kind == "data":
                return _once(reference, lambda: data(what))
            return file(what) if kind == "file" else Path(cache if kind == "cache" else self.scratch, what)

        def make_importable(modules: Files) -> None:
            if modules.fetch(store, tell) == Path(modules.root):  # in place, with the other files beside them
                sys.path.append(modules.root)
            else:  # one folder for all, since a later trial may need more modules of the same package
                modules.copy_into(store / self.study, store, tell)
                sys.path.insert(0, str(store / self.study))
            invalidate_caches()

        cache.mkdir(exist_ok=True)
        self.features.copy_into(cache / "features", store, tell)
        self.earlier.copy_into(Path(self.scratch), store, tell)
        for modules in self.own_code:
            _once(("code", modules), partial(make_importable, modules))
        weights_found.update({key: file(files) for key, files in self.weights.items()})
        unpickler: Any = pickle.Unpickler(io.BytesIO(self.call))
        unpickler.persistent_load = load
        return unpickler.load()
