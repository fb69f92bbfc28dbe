"""The hybrid paper's pipeline as its usual libraries give it, on the crops and folds of one of our studies.

python -m experiments.hybrid_peer outputs/<study> FOLDS
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from mrmr import mrmr_classif
from PIL import Image
from skimage.feature import local_binary_pattern
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def lbp(crop: Image.Image) -> np.ndarray:
    codes = local_binary_pattern(np.asarray(crop.convert("L")), 8, 1, "nri_uniform").astype(int)
    cells = codes.reshape(7, 32, 7, 32).swapaxes(1, 2).reshape(49, -1)
    return np.concatenate([np.bincount(cell, minlength=59) / cell.size for cell in cells])


def main(study: Path, folds: int) -> None:
    root = Path(json.loads((study / "study.json").read_text())["comparisons"][0]["root"])
    rows = pd.read_parquet(study / "plan/crops-1.parquet")
    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    normalise = timm.data.create_transform(224, crop_pct=1.0)

    logits: list[np.ndarray] = []
    textures: list[np.ndarray] = []
    for name, objects in rows.groupby("image", sort=False):
        photo = Image.open(root / name).convert("RGB")
        crops = [photo.resize((224, 224), box=tuple(box)) for box in objects[["left", "top", "right", "bottom"]].values]
        textures += map(lbp, crops)
        with torch.inference_mode():
            logits += [network(batch).numpy() for batch in torch.stack(list(map(normalise, crops))).split(16)]

    blocks, labels = [pd.DataFrame(np.vstack(block)) for block in (logits, textures)], rows["trained"]
    for fold in range(folds):
        train, test = rows[f"split_{fold}"] == 0, rows[f"split_{fold}"] == 2
        kept = [block[mrmr_classif(block[train], labels[train], 500, show_progress=False)] for block in blocks]
        features = np.hstack(kept)
        model = make_pipeline(StandardScaler(), SVC(kernel="poly", coef0=1)).fit(features[train], labels[train])
        print(f"fold {fold}: accuracy {model.score(features[test], labels[test]):.3f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
