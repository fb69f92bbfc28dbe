"""How much pairing narrows the interval of a difference: `best` against `all`, on 10 splits of POLLEN23E.

python -m experiments.pairing WORKDIR
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.common import RUN, publish
from urine_lab.reports.statistics import over_splits

STUDY = ["dataset=pollen23e", "aug=all,best", "seed=0,1", "trainer.steps=120", "study=pairing"]
TESTED, TRAINED = 240, 480  # groups


def reach(differences: list[np.ndarray]) -> float:
    """Half the interval's width, as the root mean square over these ways of subtracting."""
    widths = [np.ptp(over_splits(row, TESTED, TRAINED).interval(lowest=-1)) for row in differences]
    return float(np.sqrt(np.mean(np.square(widths)))) / 2


def main(workdir: Path) -> None:
    subprocess.run([*RUN, "-m", *STUDY, f"workdir={workdir}"], check=True)
    runs = pd.read_csv(workdir / "outputs/pairing/runs.csv").set_index(["aug", "seed", "split"]).sort_index()
    full, best = runs["test_accuracy"].to_numpy().reshape(2, 2, -1)
    shared = {
        "splits, initial weights, order and draws": list(best - full),
        "splits only": list(best - full[::-1]),
        "nothing": [row for shift in range(1, 10) for row in best - np.roll(full[::-1], shift, axis=1)],
    }
    table = pd.DataFrame({"arms_share": list(shared), "half_width": list(map(reach, shared.values()))})
    publish("pairing", table.round(4))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
