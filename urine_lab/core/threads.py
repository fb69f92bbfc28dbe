"""Running a network on many items, with a core for each."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack

import joblib
from rich.progress import track

from urine_lab.core.memory import keep_freed_memory, release_freed_memory
from urine_lab.core.terminal import console

BETWEEN_RELEASES = 32


def limited(threads: int) -> int:
    """To what OMP_NUM_THREADS allows one process."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(threads, int(limit)) if limit.isdigit() and int(limit) else threads


def on_all_cores[Given, Made](work: Callable[[Given], Made], items: Sequence[Given], title: str) -> Iterator[Made]:
    """The results in order, with a progress bar. A core for each is faster than all cores on each layer."""
    keep_freed_memory()
    cores = limited(joblib.cpu_count())
    with ExitStack() as afterwards:
        if torch := sys.modules.get("torch"):  # an exported model does without
            afterwards.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(max(1, cores // len(items)))
        results: Iterable[Made] = joblib.Parallel(cores, prefer="threads", return_as="generator")(
            map(joblib.delayed(work), items)
        )
        shown = track(results, title, len(items), console=console, transient=True, disable=not console.is_terminal)
        for count, result in enumerate(shown, 1):
            yield result
            if count % BETWEEN_RELEASES == 0:
                release_freed_memory()
