"""Whole commands on the 5 grouped folds of UMID's crops, from start to exit, on the CPU.

python -m experiments.hybrid_speed [folds for the peer, default 5] [a new workdir to keep]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

from experiments.common import RUN, measure, publish


def main(peer_folds: int, workdir: Path) -> None:
    rows = []

    def study(work: str, name: str, *overrides: str) -> None:
        shared = ["dataset=umid", "dataset.metric=accuracy", "split=kfold", "trainer=cpu", f"workdir={workdir}"]
        cost = measure([*RUN, "-m", *shared, f"study={name}", *overrides])
        runs = pd.read_csv(workdir / "outputs" / name / "runs.csv")
        rows.append({"work": work, "folds": 5, **cost._asdict(), "seconds_in_a_fold": round(runs["seconds"].mean(), 1)})

    study("hybrid, cold", "hybrid", "model=hybrid")
    # The two models share no features, so this leaves the second as cold as the first.
    for shared_state in (".cache/images", ".cache/crops", "mlruns"):
        shutil.rmtree(workdir / shared_state)
    study("hybrid_paper, cold", "paper", "model=hybrid_paper")
    study("hybrid_paper, cached, another classifier", "lda", "model=hybrid_paper", "model.classifier=lda")
    if peer_folds:
        cost = measure([sys.executable, "-m", "experiments.hybrid_peer", f"{workdir}/outputs/paper", str(peer_folds)])
        rows.append(
            {"work": "scikit-image + timm + mrmr-selection + scikit-learn", "folds": peer_folds, **cost._asdict()}
        )
    publish("hybrid_speed", pd.DataFrame(rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 5, Path(sys.argv[2] if sys.argv[2:] else scratch))
