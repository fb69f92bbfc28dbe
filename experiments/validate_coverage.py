"""How often the intervals of `validate` hold the truth, in simulated method comparisons.

python -m experiments.validate_coverage
"""

import joblib
import numpy as np
import pandas as pd

from experiments.common import publish
from urine_lab.reports.agreement import Figures, Patients, compare_counts, compare_grades

STUDIES, SIZES, FIELDS = 400, (10, 40, 100), 10
GRADES_FROM = [3, 10, 20]
# The truth is the mean of the figures of several large studies.
LARGE, LARGE_STUDIES = 600, 24


def study(patients: int, seed: int) -> Figures:
    """Each patient has two specimens, and both a level of counts and a share that the model finds."""
    rng, ids = np.random.default_rng([patients, seed]), np.arange(patients).repeat(2)
    levels = rng.gamma(1, 8, patients)[ids] * rng.gamma(5, 0.2, len(ids))
    found = rng.beta(16, 4, patients)[ids]
    manual, predicted = (rng.poisson(FIELDS * own) / FIELDS for own in (levels, found * levels + 0.5))
    drawn, grades = Patients(pd.Series(ids)), (np.digitize(own, GRADES_FROM) for own in (manual, predicted))
    return compare_counts(manual, predicted, drawn) | compare_grades(next(grades), next(grades), drawn)


def studies(patients: int, count: int) -> pd.DataFrame:
    return pd.DataFrame(joblib.Parallel(-1)(joblib.delayed(study)(patients, seed) for seed in range(count)))


def main() -> None:
    truth = studies(LARGE, LARGE_STUDIES).map(lambda figure: figure[0]).mean()
    rows = []
    for size in SIZES:
        drawn = studies(size, STUDIES)
        low, high = (drawn.map(lambda figure, end=end: figure[end]) for end in (1, 2))
        rows.append({"patients": size, **((low <= truth) & (truth <= high)).where(low.notna()).mean()})
    publish("validate_coverage", pd.DataFrame(rows).astype(float).round(3).astype({"patients": int}))


if __name__ == "__main__":
    main()
