"""A detector on UMID's test photos at other scales and without a pixel size, and how much its flags catch.

python -m experiments.detector_optics WORKDIR
"""

import sys
from pathlib import Path

import pandas as pd
from PIL import Image

import urine_lab
from experiments.common import configured, publish
from urine_lab.data.locate import locate
from urine_lab.data.source import Source
from urine_lab.data.table import CORNERS
from urine_lab.inference.evaluate import unseen_table
from urine_lab.inference.evaluation import PhotoOutcomes
from urine_lab.inference.model import Model
from urine_lab.metrics.detection import FALSE, IGNORED

FACTORS, STEPS = (1, 0.5, 2), 600


def resized_test_set(umid: Path, folder: Path, factor: float) -> None:
    boxes = pd.read_csv(umid / "test.csv")
    folder.mkdir(parents=True, exist_ok=True)
    for name in boxes["image"].unique():
        photo = Image.open(umid / "images" / name)
        size = round(photo.width * factor), round(photo.height * factor)
        photo.resize(size, Image.Resampling.BICUBIC).save(folder / name, quality=95)
    boxes.assign(**boxes[CORNERS] * factor).to_csv(folder / "boxes.csv", index=False)


def scores(model: Model, source: Source, resize: float | None) -> dict[str, float]:
    outcomes = PhotoOutcomes(model, unseen_table(model, source, other_patients=True)[0], source, resize)
    print(*outcomes.notes, sep="\n")
    found, partners = outcomes.all.found, outcomes.all.partners[0]
    flagged, kept = found["flag"] != "", found["kept"]
    return {
        "map50": outcomes.all.per_class(None)["ap50"].mean(),
        "flagged": flagged[kept].mean(),
        "wrong": (partners == FALSE)[kept & (partners != IGNORED)].mean(),
        "wrong_that_are_flagged": flagged[kept & (partners == FALSE)].mean(),
    }


def main(workdir: Path) -> None:
    training = ["model=retinanet", "dataset=umid", "split=official", f"trainer.steps={STEPS}", "model.validations=1"]
    urine_lab.run(*training, "study=optics", f"workdir={workdir}")
    model, preset = Model(workdir / "outputs/optics"), Source(**configured("dataset=umid")["dataset"])
    rows = []
    for factor in FACTORS:
        folder = workdir / f"umid-test-{factor}"
        resized_test_set(locate(preset, workdir, workdir / ".cache"), folder, factor)
        source = preset.model_copy(update={"root": str(folder)})
        without = scores(model, source, 1)["map50"]
        rows.append({"scale": factor, "map50_without_estimate": without, **scores(model, source, None)})
    publish("detector_optics", pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
