"""The detector on 5 folds of UriSed2K by specimen: by default, and with mild augmentation.

python -m experiments.detector_folds WORKDIR [SETTINGS ...]

What WORKDIR holds already is not trained again. With some settings, the table keeps its rows of the others.
"""

import sys
from pathlib import Path

import pandas as pd

import urine_lab
from experiments.common import other_rows, publish

FOLDS, STEPS = 5, 1200  # five minutes on 2 cores without AVX-512
SETTINGS = {
    "default": [],
    "mild": [
        "aug=all",
        "aug.use=[rotate_random_90,flip_random,random_contrast,random_color,random_brightness,noise]",
    ],
}


def main(workdir: Path, names: list[str]) -> None:
    rows = other_rows("detector_folds", "settings", names)
    for name in names:
        for fold in range(FOLDS):
            data = "dataset=urised2k", "split=kfold", f"split.index={fold}"
            training = "model=retinanet", f"trainer.steps={STEPS}", "model.validations=1", *SETTINGS[name]
            study = urine_lab.run(*data, *training, f"study={name}-{fold}", f"workdir={workdir}")
            rows.append({"settings": name, "fold": fold, **study.runs.iloc[0][["val_map50", "test_map50"]]})
    publish("detector_folds", pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:] or list(SETTINGS))
