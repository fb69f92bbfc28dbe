"""A detector from 30 of UMID's training photos: all at random, or 10 at random and 20 that `--choose` lists.

python -m experiments.few_labels WORKDIR

What WORKDIR holds already is not trained again.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import urine_lab
from experiments.common import configured, publish
from urine_lab.data.locate import locate
from urine_lab.data.source import Source
from urine_lab.inference.predict import predict

DRAWS, FIRST, CHOSEN, VALIDATED, FIRST_STEPS = 3, 10, 20, 5, 250


def copied(umid: Path, names: list[str], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copyfile(umid / "images" / name, folder / name)
    return folder


def trained(umid: Path, workdir: Path, name: str, photos: dict[str, list[str]], *options: str) -> dict[str, float]:
    """On the labels of these photos alone."""
    root, marks = workdir / "few" / name, {}
    for partition, names in photos.items():
        copied(umid, names, root)
        boxes = pd.read_csv(umid / f"{partition}.csv").query("image in @names")
        boxes.to_csv(root / f"{partition}.csv", index=False)
        marks[partition] = len(boxes)
    data = "dataset=umid", f"dataset.root={root}", "split=official", "model.validations=1"
    study = urine_lab.run("model=retinanet", *data, *options, f"study=few-{name}", f"workdir={workdir}")
    return {"marks": marks["train"], "test_map50": study.runs["test_map50"][0]}


def main(workdir: Path) -> None:
    umid, rows = locate(Source(**configured("dataset=umid")["dataset"]), workdir, workdir / ".cache"), []
    pool, val, test = (sorted(pd.read_csv(umid / f"{name}.csv")["image"].unique()) for name in ("train", "val", "test"))
    for draw in range(DRAWS):
        rng = np.random.default_rng(draw)
        order, held_out = (
            rng.permutation(pool).tolist(),
            {"val": rng.permutation(val)[:VALIDATED].tolist(), "test": test},
        )
        trained(umid, workdir, f"{draw}-first", held_out | {"train": order[:FIRST]}, f"trainer.steps={FIRST_STEPS}")
        listed = predict(workdir / f"outputs/few-{draw}-first", copied(umid, pool, workdir / "few/pool"), choose=CHOSEN)
        assert listed.to_label is not None
        chosen = [Path(name).name for name in listed.to_label["image"]]
        for way, more in (("chosen", chosen), ("random", order[FIRST : FIRST + CHOSEN])):
            scores = trained(umid, workdir, f"{draw}-{way}", held_out | {"train": [*order[:FIRST], *more]})
            rows.append({"draw": draw, "photos": way, **scores})
    publish("few_labels", pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
