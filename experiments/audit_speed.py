"""Seconds for `urine-lab audit` on the public sets, and on ten times UMID.

python -m experiments.audit_speed
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.common import measure, publish

POINTS = ["--points", "point-rbc=rbc", "point-pus=pus", "point-ep=ep"]
UMID = ["--independent", "--labels", "missedlabel=", *POINTS]
OPTIONS = {"umid": UMID, "urised2k": ["--group-pattern", r"^\d{4}-\d\d-\d\d_S\d+"], "pollen23e": ["--independent"]}


def ten_times(umid: Path, folder: Path) -> Path:
    """The same photos ten times, with each copy's boxes moved apart, so that copies are not the same crops."""
    boxes = pd.concat(pd.read_csv(umid / f"{name}.csv") for name in ("train", "val", "test"))
    rng, copies = np.random.default_rng(0), []
    folder.mkdir()
    for copy in range(10):
        for name in boxes["image"].unique():
            (folder / f"{copy}-{name}").symlink_to(umid / "images" / name)
        moved = boxes.assign(image=f"{copy}-" + boxes["image"])
        moved[["xmin", "ymin", "xmax", "ymax"]] += np.tile(rng.uniform(-30, 30, (len(boxes), 2)), 2)
        copies.append(moved)
    pd.concat(copies).to_csv(folder / "boxes.csv", index=False)
    return folder


def main(data: Path, scratch: Path) -> None:
    cases = [(data / name, options) for name, options in OPTIONS.items()]
    rows = []
    for root, options in [*cases, (ten_times(data / "umid", scratch / "umid_x10"), UMID)]:
        out = scratch / "audits" / root.name
        cost = measure([sys.executable, "-m", "urine_lab", "audit", str(root), "--out", str(out), *options])
        found = json.loads((out / "audit.json").read_text())
        sizes = {"data": root.name, "images": found["images"], "objects": sum(found["objects"].values())}
        kinds = " / ".join(dict.fromkeys(problem["kind"] for problem in found["problems"]))
        rows.append(sizes | cost._asdict() | {"in_repeats": sum(map(len, found["repeated_fields"])), "problems": kinds})
    publish("audit_speed", pd.DataFrame(rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        main(Path(os.environ["URINE_LAB_DATA"]).absolute(), Path(place))
