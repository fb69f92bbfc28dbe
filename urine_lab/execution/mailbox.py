"""Messages between a study and a job on another node, as files, so that nothing listens on the network."""

import itertools
import os
import pickle
import time
from pathlib import Path
from typing import Any

POLL_SECONDS = 0.1


class Mailbox:
    """One end. The other has the two folders the other way round."""

    def __init__(self, inbox: Path, outbox: Path) -> None:
        self.inbox, self.outbox = inbox, outbox
        self._numbers = itertools.count()

    def send(self, message: object) -> None:
        # Not `storage.atomic`, which would bring back a folder that the study has removed.
        (self.outbox / ".partial").write_bytes(pickle.dumps(message))
        (self.outbox / ".partial").rename(self.outbox / f"{next(self._numbers):09d}")

    def poll(self) -> Any:
        """The oldest message, or None."""
        # A network file system remembers for a while that a name was missing, so names are listed, not tried.
        if not (waiting := [name for name in os.listdir(self.inbox) if name.isdigit()]):
            return None
        oldest = self.inbox / min(waiting)
        message = pickle.loads(oldest.read_bytes())
        oldest.unlink()
        return message

    def recv(self) -> Any:
        while (message := self.poll()) is None:
            time.sleep(POLL_SECONDS)
        return message
