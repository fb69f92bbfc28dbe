"""How well `audit` finds boxes that were taken out of real labels.

python -m experiments.missing_boxes
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.common import planned, publish
from urine_lab.audit.findings import MOST_DOUBTFUL
from urine_lab.audit.missing import missing_boxes
from urine_lab.data.table import CORNERS

TAKEN_OUT = 0.2


def measure(data: str, workdir: Path) -> dict[str, object]:
    (run,) = planned(workdir, "model=retinanet", f"dataset={data}", "split.index=0").runs.values()
    photos, objects = run.job.data, run.job.data.objects
    gone = objects[objects["role"] == "object"].sample(frac=TAKEN_OUT, random_state=0)
    found, searched = missing_boxes(replace(photos, objects=objects.drop(gone.index)))
    images = photos.rows["image"].to_numpy()[gone["photo"]]
    centres, boxes = found[CORNERS].to_numpy().reshape(-1, 1, 2, 2).mean(axis=2), gone[CORNERS].to_numpy()
    inside = ((centres >= boxes[:, :2]) & (centres <= boxes[:, 2:])).all(axis=2)
    inside &= np.equal.outer(found["image"].to_numpy(), images)
    return {
        "data": data,
        "photos_searched": searched,
        "listed": len(found),
        "taken_out_among_listed": inside.any(axis=1).mean(),
        "among_those_shown": inside.any(axis=1)[:MOST_DOUBTFUL].mean(),
        "found_of_taken_out": inside.any(axis=0).sum() / (len(gone) * searched / len(photos.rows)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        publish("missing_boxes", pd.DataFrame([measure(data, Path(place)) for data in ("umid", "urised2k")]).round(2))
