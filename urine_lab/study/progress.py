"""Telling the user how a study is going, and noticing when it is going nowhere."""

from collections import deque
from typing import Self

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from urine_lab.core.terminal import console, say

SAME_ERROR_LIMIT = 5


class Tally:
    """A bar in a terminal, and a line for each end in a log."""

    def __init__(self, noun: str, total: int, ended: int) -> None:
        self.noun, self.total, self.ended, self._before = noun, total, ended, ended
        columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        self._bar = Progress(
            *columns, "left", console=console, transient=True, speed_estimate_period=600, refresh_per_second=2
        )
        self._task = self._bar.add_task("", total=total - ended)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def show(self, under_way: float) -> None:
        description = f"{self.ended}/{self.total} {self.noun}"
        self._bar.update(self._task, completed=self.ended - self._before + under_way, description=description)

    def figures(self) -> dict[str, float]:
        """For MLflow. The time left is missing until it can be told."""
        left = 0 if self.ended >= self.total else self._bar.tasks[0].time_remaining
        figures: dict[str, float] = {f"{self.noun}_done": self.ended, f"{self.noun}_total": self.total}
        return figures | ({} if left is None else {"minutes_left": round(left / 60, 1)})

    def count(self, text: str, *, failed: bool) -> None:
        self.ended += 1
        if failed:
            say(text, "red")
        elif not console.is_terminal:
            left = self._bar.tasks[0].time_remaining
            say(f"{self.ended}/{self.total} {text}" + ("" if left is None else f", about {left / 60:.0f} min left"))


class Streak:
    def __init__(self) -> None:
        self._errors: deque[str] = deque(maxlen=SAME_ERROR_LIMIT)

    def is_hopeless_after(self, error: str) -> bool:
        """Give "" for a success."""
        self._errors.append(error)
        hopeless = bool(error) and self._errors.count(error) == SAME_ERROR_LIMIT
        if hopeless:
            say(f"Stopping: the last {SAME_ERROR_LIMIT} failed in the same way.", "red")
        return hopeless
