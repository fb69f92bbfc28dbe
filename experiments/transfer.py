"""The search behind `classifier_transfer`, and that beside `aug=best` on the UriSed2K specimens that it set aside.

python -m experiments.transfer WORKDIR
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.common import RUN, publish
from urine_lab.reports.build import Report

SEARCH = ["search=transfer", "dataset=urised2k", "trainer.steps=300"]
# The test groups of split 0 are those that the search sets aside.
UNSEEN = ["dataset=urised2k", "split.index=0", "seed=range(4)", "trainer.steps=700"]
UMID = ["dataset=umid", "model=classifier,classifier_transfer", "split.index=range(3)"]


def study(workdir: Path, name: str, *options: str) -> Path:
    subprocess.run([*RUN, "-m", *options, f"study={name}", f"workdir={workdir}"], check=True)
    return workdir / "outputs" / name


def errors(folder: Path) -> np.ndarray:
    """The balanced error, averaged over the seeds: as it is, and then on resamples of the test specimens."""
    (summary,) = Report.of(folder).summaries
    assert summary
    return 1 - summary.results.evidence("test", [[arm] for arm in range(len(summary.results.arms))]).mean(axis=0)


def main(workdir: Path) -> None:
    trials = pd.read_csv(study(workdir, "transfer-search", *SEARCH) / "trials.csv")
    publish("transfer_trials", trials.filter(regex=r"^(trial|status|val_|model\.|aug\.)").round(3))

    best, transfer = (
        errors(study(workdir, f"transfer-{name}", *UNSEEN, option))
        for name, option in (("best", "aug=best"), ("preset", "model=classifier_transfer"))
    )
    figures = {"error of aug=best": best, "error of the preset": transfer, "ratio": transfer / best}
    rows = [(name, row[0], *np.percentile(row[1:], [2.5, 97.5])) for name, row in figures.items()]
    publish("transfer_urised2k", pd.DataFrame(rows, columns=["figure", "value", "low", "high"]).round(3))
    publish("transfer_umid", pd.read_csv(study(workdir, "transfer-umid", *UMID) / "tables/arms.csv").round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
