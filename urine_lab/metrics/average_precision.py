"""The detection scores as a torchmetrics `Metric`."""

import numpy as np
import pandas as pd
import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from urine_lab.data.table import CORNERS
from urine_lab.metrics.detection import Detections


class AveragePrecision(Metric):
    """COCO's `map50` and `map` over all photos together, with ignored regions and without a limit of boxes."""

    full_state_update, higher_is_better, is_differentiable = False, True, False
    found: list[torch.Tensor]
    regions: list[torch.Tensor]
    sizes: list[torch.Tensor]

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.n_classes = n_classes
        for name in ("found", "regions", "sizes"):
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, found: torch.Tensor, regions: torch.Tensor) -> None:
        """For one photo: rows of corners, score and class; and rows of corners and class, with -1 for ignored ones."""
        self.found.append(found)
        self.regions.append(regions)
        self.sizes.append(torch.tensor([[len(found), len(regions)]], device=found.device))

    def compute(self) -> dict[str, torch.Tensor]:
        found, regions, sizes = (dim_zero_cat(state).cpu().numpy() for state in (self.found, self.regions, self.sizes))
        boxes, truths = (
            pd.DataFrame(rows, columns=[*CORNERS, *last]).assign(photo=np.repeat(np.arange(len(sizes)), counts))
            for rows, last, counts in ((found, ["score", "label"], sizes[:, 0]), (regions, ["scored"], sizes[:, 1]))
        )
        truths["role"] = np.where(truths["scored"] < 0, "ignore", "object")
        scored = Detections.of(boxes, truths, pd.Index(np.arange(self.n_classes, dtype=float)), len(sizes))
        precisions = torch.from_numpy(scored.average_precisions()).nanmean(dim=0).float()
        return {"map50": precisions[0], "map": precisions.mean()}
