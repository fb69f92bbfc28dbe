"""Replaying a function's kernels as one CUDA graph. A small network spends its time on launching them one by one."""

import gc
import warnings
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import torch

# Photos of ever new sizes must not fill the card.
MOST_GRAPHS = 40
# The latest of each stream keeps its memory pool alive for the next. PyTorch would not reuse that of a dead one.
_latest: dict[torch.cuda.Stream, torch.cuda.CUDAGraph] = {}


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[torch.Tensor]
    output: torch.Tensor


def leave_default_stream(device: str) -> None:
    """For this thread, since the default stream cannot be captured."""
    if torch.cuda.current_stream(device) == torch.cuda.default_stream(device):
        torch.cuda.synchronize(device)
        torch.cuda.set_stream(torch.cuda.Stream(device))


class Replayed:
    """Gives what the function would. Each set of shapes runs plainly twice, and then as a graph if it can."""

    def __init__(self, function: Callable[..., torch.Tensor]) -> None:
        self._function = function
        self._calls: Counter[object] = Counter()
        self._graphs: dict[object, _Captured] = {}
        self._waits_for_host = False

    def __call__(self, *inputs: torch.Tensor) -> torch.Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._graphs:
            self._calls[shapes] += 1
            # The first call sets up kernels and state, and may wait for that.
            if self._calls[shapes] == 1 or self._waits_for_host or len(self._graphs) == MOST_GRAPHS:
                return self._function(*inputs)
            if self._calls[shapes] == 2:
                return self._watched(inputs)
            self._graphs[shapes] = self._capture([tensor.clone() for tensor in inputs])
        graph, places, output = self._graphs[shapes]
        for place, tensor in zip(places, inputs, strict=True):
            place.copy_(tensor)
        graph.replay()
        return output.clone()

    def _watched(self, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        """A graph cannot hold a network that reads a value back to Python, or copies one from there."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                output = self._function(*inputs)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        self._waits_for_host = any("called a synchronizing" in str(warning.message) for warning in caught or ())
        return output

    def _capture(self, inputs: list[torch.Tensor]) -> _Captured:
        # `torch.cuda.graph` would first wait for the whole card, and so for the other runs on it.
        graph, stream, collecting = torch.cuda.CUDAGraph(), torch.cuda.current_stream(), gc.isenabled()
        gc.disable()  # freeing another graph would spoil the capture
        graph.capture_begin(_latest[stream].pool() if stream in _latest else None, "thread_local")
        try:
            output = self._function(*inputs)
        finally:
            graph.capture_end()
            if collecting:
                gc.enable()
        _latest[stream] = graph
        return _Captured(graph, inputs, output)
