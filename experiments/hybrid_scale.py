"""Time and memory of one cold fold of `hybrid` on the CPU, as the number of crops grows tenfold.

The crops are UMID's boxes, each shifted at random many times, so that no two share their features.

    python -m experiments.hybrid_scale
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.common import RUN, dataset_crops, measure, publish
from urine_lab.data.table import CORNERS


def main() -> None:
    umid, rng, rows = dataset_crops("umid", Path.cwd()), np.random.default_rng(0), []
    for count in (8_500, 85_000):
        with tempfile.TemporaryDirectory() as workdir:
            root = Path(workdir, "photos")
            root.mkdir()
            (root / "images").symlink_to(umid.root / "images")
            boxes = umid.rows.sample(count, replace=True, random_state=0)[["image", *CORNERS, "label"]]
            boxes[CORNERS] += rng.uniform(-4, 4, (count, 4))
            boxes.to_csv(root / "boxes.csv", index=False)

            data = ["dataset=custom", f"dataset.root={root}", "dataset.independent=true", "split=kfold"]
            cost = measure([*RUN, "model=hybrid", *data, "trainer=cpu", f"workdir={workdir}", "study=scale"])
            fit = pd.read_csv(Path(workdir, "outputs/scale/runs.csv"))["seconds"][0]
            rows.append({"crops": count, **cost._asdict(), "seconds_after_extraction": fit})
    publish("hybrid_scale", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
