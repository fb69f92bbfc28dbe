"""Seconds for mRMR to pick 500 features of real crops, beside the package mrmr-selection.

python -m experiments.mrmr_speed [workdir, whose cached features are used]
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from mrmr import mrmr_classif

from experiments.common import configured, dataset_crops, publish
from urine_lab.features.blocks import ImageBlock, Network, Texture
from urine_lab.features.extraction import Extraction
from urine_lab.features.mrmr import MRMR


def features_of(dataset: str, block: ImageBlock, count: int, workdir: Path) -> tuple[np.ndarray, np.ndarray]:
    crops = dataset_crops(dataset, workdir)
    extraction = Extraction(block, None, crops, workdir / ".cache")
    extraction.complete("cpu", dataset)
    rows = np.random.default_rng(0).permutation(len(crops.rows))[:count]
    return extraction.read(rows), crops.targets[rows]


def main(workdir: Path) -> None:
    blocks, rows = configured("model=hybrid_paper")["model"]["blocks"], []
    textures = features_of("urised2k", Texture(**blocks["lbp"]), 8509, workdir)
    logits = features_of("umid", Network(**blocks["network"]), 2979, workdir)
    for name, (features, targets) in {"UriSed2K LBP": textures, "UMID logits": logits}.items():
        for criterion in ("FCQ", "MIQ"):
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                MRMR(500, criterion).fit(features, targets)
                seconds.append(time.perf_counter() - start)
            rows.append((name, *features.shape, f"ours, {criterion}", round(float(np.median(seconds)), 3)))

    start = time.perf_counter()
    mrmr_classif(pd.DataFrame(logits[0]), pd.Series(logits[1]), 500, show_progress=False)
    rows.append(("UMID logits", *logits[0].shape, "mrmr-selection, FCQ", round(time.perf_counter() - start, 1)))
    publish("mrmr_speed", pd.DataFrame(rows, columns=["data", "rows", "features", "selector", "seconds"]))


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "."))
