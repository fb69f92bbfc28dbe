"""A picture of what each operation does to a few crops."""

from collections.abc import Collection

import numpy as np
import torch
from PIL import Image, ImageDraw

from urine_lab.augment.backends import Augmenter, source_side
from urine_lab.augment.policy import Policy
from urine_lab.data.crops import Crops

TILE, GAP, COLUMNS, LABEL_WIDTH = 80, 3, 10, 170


def contact_sheet(crops: Crops, rows: np.ndarray, policy: Policy, operations: Collection[str]) -> Image.Image:
    """A line for each operation, applied to every crop, and one for all of them at their probabilities."""
    shuffled = crops.rows.iloc[rows].sample(frac=1, random_state=0)
    across_classes = shuffled.groupby("scored").cumcount().sort_values(kind="stable").index[:COLUMNS]
    sources = torch.from_numpy(np.stack(list(crops.cut(source_side(TILE), np.sort(across_classes)))))

    settings = policy.model_dump()
    certain = {name: values | {"probability": 1} for name, values in settings["operations"].items()}
    names = [name for name in certain if name in operations]
    lines = {
        "original": settings | {"use": []},
        **{name: settings | {"use": [name], "operations": certain} for name in names},
        "together": settings | {"use": names},
    }

    sheet = Image.new("RGB", (LABEL_WIDTH + len(sources) * (TILE + GAP), len(lines) * (TILE + GAP)), "white")
    every = np.arange(len(sources))
    for line, (name, values) in enumerate(lines.items()):
        top = line * (TILE + GAP)
        ImageDraw.Draw(sheet).text((4, top + TILE // 2), name, "black", anchor="lm", font_size=16)
        batch = next(
            Augmenter(Policy.model_validate(values), TILE, seed=0).batches(sources, every, every, len(sources))
        )
        for column, tile in enumerate(batch.round().byte().permute(0, 2, 3, 1).numpy()):
            sheet.paste(Image.fromarray(tile), (LABEL_WIDTH + column * (TILE + GAP), top))
    return sheet
