"""A detector from one public set, frozen, on all of the other.

python -m experiments.another_lab WORKDIR

What WORKDIR holds already is not trained again.
"""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

import urine_lab
from experiments.common import configured, publish
from urine_lab.data.locate import locate
from urine_lab.data.source import Source
from urine_lab.inference.evaluate import evaluate

CELLS = {"rbc": "erythrocyte", "pus": "leukocyte", "ep": "epithelial"}
# About five minutes of training on 2 cores, and two
STEPS = {"urised2k": 4000, "umid": 600}
AS_THE_OTHER_NAMES_THEM: dict[str, dict[str, Any]] = {
    "umid": {
        "labels": CELLS | {"missedlabel": None},
        "points": {f"point-{short}": name for short, name in CELLS.items()},
    },
    "urised2k": {
        "labels": {f"{state}{name}": short for short, name in CELLS.items() for state in ("", "broken_")}
        | {"other": None}
    },
}


def main(workdir: Path) -> None:
    rows = []
    for home, other in (("urised2k", "umid"), ("umid", "urised2k")):
        training = "model=retinanet", f"dataset={home}", f"trainer.steps={STEPS[home]}", "model.validations=1"
        study = urine_lab.run(*training, f"study=from-{home}", f"workdir={workdir}")
        preset = Source(**configured(f"dataset={other}")["dataset"])
        options = preset.model_dump(include={"name", "group_pattern", "unmatched_group", "independent"})
        options |= AS_THE_OTHER_NAMES_THEM[other]
        scores = evaluate(workdir / f"outputs/from-{home}", locate(preset, workdir, workdir / ".cache"), **options)
        print(*scores.inputs, *scores.cautions, sep="\n")
        by_class = scores.per_class.set_index("class")["ap50"].rename(CELLS)[list(CELLS.values())]
        row = {"trained_on": home, "map50_at_home": study.runs["test_map50"][0], "scored_on": other}
        rows.append(row | scores.metrics.iloc[0][["map50", "low", "high", "recall"]].to_dict() | by_class.to_dict())
    publish("another_lab", pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
