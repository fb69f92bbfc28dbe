"""The search behind `aug=transfer`, and the preset beside `aug=best` on the UriSed2K specimens that it set aside.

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
SEEDS = 3
STUDIES = {
    # The test groups of split 0 are those that the search sets aside.
    "urised2k": ["aug=best,transfer", "split.index=0", f"seed=range({SEEDS})", "trainer.steps=700"],
    "umid": ["aug=all,transfer", "split.index=range(4)", "trainer.steps=700"],
}


def study(workdir: Path, name: str, *options: str) -> Path:
    subprocess.run([*RUN, "-m", *options, f"study={name}", f"workdir={workdir}"], check=True)
    return workdir / "outputs" / name


def error_ratio(folder: Path) -> pd.DataFrame:
    """Averaged over the seeds, with a percentile bootstrap over the test specimens."""
    (summary,) = Report.of(folder).summaries
    assert summary
    evidence = summary.results.evidence("test", [[arm] for arm in range(2 * SEEDS)])
    best, transfer = 1 - evidence.reshape(2, SEEDS, -1).mean(axis=1)
    figures = {"error of best": best, "error of transfer": transfer, "ratio": transfer / best}
    rows = [(name, row[0], *np.percentile(row[1:], [2.5, 97.5])) for name, row in figures.items()]
    return pd.DataFrame(rows, columns=["figure", "value", "low", "high"])


def main(workdir: Path) -> None:
    trials = pd.read_csv(study(workdir, "transfer-search", *SEARCH) / "trials.csv")
    publish("transfer_trials", trials.filter(regex=r"^(trial|status|val_|model\.|aug\.)").round(3))
    folders = {data: study(workdir, f"transfer-{data}", f"dataset={data}", *STUDIES[data]) for data in STUDIES}
    publish("transfer_urised2k", error_ratio(folders["urised2k"]).round(3))
    publish("transfer_umid", pd.read_csv(folders["umid"] / "tables/arms.csv").round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
