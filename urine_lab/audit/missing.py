"""Places without a box that look like the labelled particles. A detector would learn them as background."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import ndimage
from torch import nn
from torch.nn import functional

from urine_lab.audit.pixels import default_backbone
from urine_lab.core.threads import on_all_cores
from urine_lab.data.photos import Photos, resized, scaled_size
from urine_lab.data.table import CORNERS
from urine_lab.models.anchors import FIRST_STRIDE, fit_scale
from urine_lab.models.folding import folded
from urine_lab.tasks.detector.scanning import background_of, levelled

OBJECT_SIZE = 19  # as the default detector's
# In scaled pixels. They bound the time and the memory: photos are sampled, and only a large one's top left is seen.
MOST_PIXELS, MOST_SIDE = 40_000_000, 2048
STEPS, BATCH, HIDDEN = 400, 512, 64
LIKELY = 0.9
COLUMNS = ["image", *CORNERS, "may_be", "chance_of_a_particle"]
BACKGROUND, UNTAUGHT = -1, -2


class Missing(NamedTuple):
    boxes: pd.DataFrame  # the likeliest first
    photos: int  # that were searched


class _Cells(NamedTuple):
    """The feature map of one photo."""

    photo: int
    features: torch.Tensor  # (rows, columns, features)
    labels: np.ndarray  # the class of a box's centre, BACKGROUND outside all regions, and else UNTAUGHT
    spacing: float  # in the photo's own pixels


def missing_boxes(photos: Photos) -> Missing:
    """Each half of the photos is searched by a small network that has learnt from the other half."""
    every = np.arange(len(photos.rows))
    extents, regions = photos.extents(every), photos.regions(every, "trained", negatives=True)
    scales = fit_scale(extents, OBJECT_SIZE) * photos.zooms
    sides = (photos.rows[["width", "height"]].to_numpy() * scales[:, None]).clip(max=MOST_SIDE)
    order = np.random.default_rng(0).permutation(every)
    chosen = order[sides.prod(axis=1)[order].cumsum() <= MOST_PIXELS]

    backbone = default_backbone().create_stages([FIRST_STRIDE, 2 * FIRST_STRIDE], load=True)
    backbone = folded(backbone, torch.linspace(0, 255, 3 * 64 * 64).view(1, 3, 64, 64))
    maps = list(
        on_all_cores(
            lambda photo: _cells(photos, photo, scales[photo], backbone, regions[regions["photo"] == photo]),
            chosen.tolist(),
            "Looking for missing boxes",
        )
    )
    usual = extents.groupby("trained")["side"].median()
    rows = []
    for learnt, searched in ((maps[::2], maps[1::2]), (maps[1::2], maps[::2])):
        for cells, x, y, label, score in _peaks(learnt, searched, len(usual)):
            image, *size = photos.rows[["image", "width", "height"]].iloc[cells.photo]
            reach = usual.iloc[label] / photos.zooms[cells.photo] / 2
            box = np.clip([x - reach, y - reach, x + reach, y + reach], 0, size * 2).round()
            rows.append((image, *box, usual.index[label], score))
    boxes = pd.DataFrame(rows, columns=COLUMNS)
    return Missing(boxes.sort_values(COLUMNS[-1], ascending=False, kind="stable", ignore_index=True), len(chosen))


@torch.no_grad()
def _cells(photos: Photos, photo: int, scale: float, backbone: nn.Module, regions: pd.DataFrame) -> _Cells:
    picture = photos.picture(photos.rows["image"][photo])
    pixels = resized(picture, scaled_size(picture.size, scale))[:MOST_SIDE, :MOST_SIDE]
    fine, coarse = backbone(torch.tensor(levelled(pixels, background_of(pixels))).permute(2, 0, 1)[None].float())
    coarse = functional.interpolate(coarse, fine.shape[2:], mode="bilinear")
    features, spacing = torch.cat([fine, coarse], dim=1)[0].permute(1, 2, 0).half(), FIRST_STRIDE / scale

    labels = np.full(features.shape[:2], BACKGROUND)
    corners = regions[CORNERS].to_numpy() / spacing
    for left, top, right, bottom in corners.round().astype(int).clip(0):
        labels[top : bottom + 1, left : right + 1] = UNTAUGHT
    classes = np.searchsorted(photos.trained_classes, regions["trained"].to_numpy(str))
    for box, label, role in zip(corners, classes, regions["role"], strict=True):
        centre, reach = (box[:2] + box[2:]) / 2, np.maximum((box[2:] - box[:2]) / 8, 0.5)
        (left, top), (right, bottom) = np.ceil([centre - reach, centre + reach]).astype(int).clip(0)
        if role == "object":
            labels[top:bottom, left:right] = label
    return _Cells(photo, features, labels, spacing)


def _fitted(maps: list[_Cells], n_classes: int) -> nn.Module | None:
    features = torch.cat([cells.features.flatten(0, 1) for cells in maps])
    labels = torch.from_numpy(np.concatenate([cells.labels.ravel() for cells in maps]))
    centres, background = ((labels >= 0).nonzero()[:, 0], (labels == BACKGROUND).nonzero()[:, 0])
    if not len(centres) or not len(background):
        return None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        width = features.shape[1]
        head = nn.Sequential(
            nn.BatchNorm1d(width), nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, n_classes + 1)
        )
        optimizer = torch.optim.AdamW(head.parameters(), 0.01, weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
        for _ in range(STEPS):
            # Few particles among much background, so that debris is met often enough to be told from them.
            parts = (centres, BATCH // 8), (background, 4 * BATCH)
            batch = torch.cat([places[torch.randint(len(places), (count,))] for places, count in parts])
            optimizer.zero_grad()
            functional.cross_entropy(head(features[batch].float()), labels[batch] - BACKGROUND).backward()
            optimizer.step()
            schedule.step()
    return head.eval()


def _peaks(
    learnt: list[_Cells], searched: list[_Cells], n_classes: int
) -> Iterator[tuple[_Cells, float, float, int, float]]:
    if not learnt or (head := _fitted(learnt, n_classes)) is None:
        return
    for cells in searched:
        with torch.no_grad():
            chances = head(cells.features.flatten(0, 1).float()).softmax(dim=1)[:, 1:].numpy()
        chances = chances.reshape(*cells.labels.shape, n_classes)
        scores = chances.sum(axis=2)
        # One place for each patch of high scores, and none for a patch that reaches into a box
        patches, count = ndimage.label(scores > LIKELY / 2, np.ones((3, 3)))
        free = np.setdiff1d(np.arange(1, count + 1), patches[cells.labels != BACKGROUND])
        for place in ndimage.maximum_position(scores, patches, free) if len(free) else ():
            if scores[place] >= LIKELY:
                y, x = np.multiply(place, cells.spacing)
                yield cells, x, y, int(chances[place].argmax()), float(scores[place])
