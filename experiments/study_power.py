"""What 120 short runs on POLLEN23E can tell: by leaving one out, by a screen, and among arms that differ only by seed.

python -m experiments.study_power WORKDIR

What WORKDIR holds already is not run again.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.common import RUN, measure_once, publish
from urine_lab.reports.build import Report
from urine_lab.reports.differences import judged
from urine_lab.reports.summary import Summary

SHUFFLES = 1000


def study(workdir: Path, name: str, *options: str) -> Summary:
    command = [*RUN, "-m", "dataset=pollen23e", "trainer.steps=120", *options, f"study={name}", f"workdir={workdir}"]
    measure_once(command, workdir / f"{name}.json")
    (summary,) = Report.of(workdir / "outputs" / name).summaries
    assert summary
    return summary


def among_seeds(summary: Summary) -> pd.DataFrame:
    """Each seed as an arm. Seeds are drawn anew in each split, so shuffling them there gives further such studies."""
    results, rng = summary.results, np.random.default_rng(0)
    terms = np.concatenate([results.terms("test", arm) for arm in results.arms], axis=1)
    split, seeds = results.cells("test").split, range(terms.shape[1])

    def shuffled() -> np.ndarray:
        orders = np.array([rng.permutation(len(seeds)) for _ in results.splits])
        return np.take_along_axis(terms, orders[split].T[None], axis=1)

    families = {
        "all pairs": [[terms[:, [one]] - terms[:, [other]] for one, other in itertools.combinations(seeds, 2)]],
        "shuffled": (
            [own[:, [seed]] - own[:, [0]] for seed in seeds[1:]] for own in (shuffled() for _ in range(SHUFFLES))
        ),
    }
    rows = []
    for name, contrasts in families.items():
        studies = [judged(results, own) for own in contrasts]
        p_values = np.array([[own.metric.p_value(), own.brier.p_value()] for found in studies for own in found])
        claims = np.mean([any(own.verdict in ("helps", "hurts") for own in found) for found in studies])
        rows.append((name, *(p_values >= 0.05).mean(axis=0), claims))
    return pd.DataFrame(rows, columns=["comparisons", "difference_covered", "brier_covered", "studies_with_a_claim"])


def main(workdir: Path) -> None:
    workdir.mkdir(parents=True, exist_ok=True)
    for design in ("screen", "exclude_one"):
        effects = study(workdir, design, f"aug={design}").effects
        publish(f"{design}_pollen23e", effects.drop(columns="baseline").round(4))
    publish(
        "seeds_pollen23e", among_seeds(study(workdir, "seeds", "aug=all", "model.size=64", "seed=range(12)")).round(3)
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
