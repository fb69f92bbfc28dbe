"""12 arms on 3 splits of POLLEN23E: ours beside its bare passes, and beside the peer with our network and steps.

python -m experiments.study_overhead WORKDIR

What WORKDIR holds already is not run again.
"""

import sys
from pathlib import Path

import pandas as pd

from experiments.common import planned, publish
from experiments.study_peer import OPERATIONS
from experiments.study_speed import run_ours, run_peer

STEPS = 240  # about the default for this data
STUDY = ["aug=exclude_one", "dataset=pollen23e", "split.index=0,1,2", "model.size=64", f"trainer.steps={STEPS}"]


def main(workdir: Path) -> None:
    ours, our_scores, bare = run_ours(workdir, STUDY)
    arms = ["all", *(f"without_{name}" for name in OPERATIONS)]
    peer, peer_scores = run_peer(planned(workdir, *STUDY), workdir / "peer", f"+steps={STEPS}", arms)
    rows = [
        {"stack": "peer", "seconds": peer, "test_accuracy": peer_scores.mean()},
        {"stack": "ours", "seconds": ours, "test_accuracy": our_scores.mean()},
        {"stack": "bare passes", "seconds": bare},
    ]
    publish("study_overhead", pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute() / "overhead")
