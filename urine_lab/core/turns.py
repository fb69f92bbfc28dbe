"""Runs that share a process take turns at Python, while their kernels overlap on the GPU.

Separate processes would not overlap: a card serves them one at a time. Threads would share the random generators,
and break each other's CUDA graphs.
"""

from collections.abc import Callable, Iterable

import torch
from greenlet import getcurrent, greenlet


class _Seat(greenlet):
    """Has its own CUDA stream and generator, so that what it computes does not depend on the others."""

    def __init__(self, work: Callable[[], object], device: str) -> None:
        super().__init__(work)
        self._stream = None if device == "cpu" else torch.cuda.Stream(device)
        self._generator = torch.Generator(device)

    def take_turn(self) -> None:
        if self._stream is not None:
            torch.cuda.set_stream(self._stream)
            torch.cuda.default_generators[self._stream.device_index].graphsafe_set_state(self._generator)
        self.switch()


def in_turns(works: Iterable[Callable[[], object]], device: str, after_a_round: Callable[[], object]) -> None:
    """Until all have returned."""
    if device != "cpu":
        torch.cuda.init()
    seats = [_Seat(work, device) for work in works]
    while seats := [seat for seat in seats if not seat.dead]:
        for seat in seats:
            seat.take_turn()
        after_a_round()


def pass_turn() -> None:
    """Only for code that holds no state of the thread, such as autocast, and needs no generator but the GPU's."""
    if isinstance(seat := getcurrent(), _Seat) and seat.parent is not None:
        seat.parent.switch()
