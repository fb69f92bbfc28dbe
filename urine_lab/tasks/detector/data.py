"""The detector's data module: augmented tiles, cut where the particles are."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from urine_lab.augment.backends import Augmenter
from urine_lab.augment.boxes import move_boxes
from urine_lab.augment.draws import uniform
from urine_lab.data.photos import POINT_REACH, Photos
from urine_lab.data.table import CORNERS
from urine_lab.models.anchors import Geometry
from urine_lab.models.detection_loss import Targets
from urine_lab.tasks.base import Job
from urine_lab.tasks.detector.scanning import background_of, levelled, padded
from urine_lab.tasks.step_data import Loader, StepDataModule

# A particle of which a tile shows less is neither an object nor background.
LEAST_VISIBLE = 0.5


@dataclass(frozen=True)
class WholePhoto:
    pixels: np.ndarray  # at the network's scale
    original_size: tuple[int, int]
    regions: np.ndarray  # rows of corners and scored class, with -1 for an ignored region


class TileDataModule(StepDataModule):
    def __init__(
        self,
        job: Job[Photos],
        test: np.ndarray | None,
        device: str,
        geometry: Geometry,
        *,
        tiles_per_photo: int | None,
        background_share: float,
        level_background: bool,
    ) -> None:
        super().__init__(job, test, device, len(job.train) * (tiles_per_photo or 1))
        photos, self.geometry, self.side = job.data, geometry, geometry.tile
        self.tiles_per_photo, self.background_share = tiles_per_photo, background_share
        self.level_background = level_background
        self.pixels = photos.pixels(geometry.scale, job.cache)
        self.sizes = np.array([photo.shape[1::-1] for photo in self.pixels])
        self.backgrounds = {photo: background_of(self.pixels[photo]) for photo in job.train}
        self.augmenter = Augmenter(job.policy, self.side, job.split_seed, device)

        regions = photos.regions(job.train, "trained")
        regions = regions[regions["photo"].isin(job.train)]
        factors = self.sizes / photos.rows[["width", "height"]].to_numpy()
        self.photo_of, self.roles = regions["photo"].to_numpy(), regions["role"].to_numpy(str)
        self.boxes = regions[CORNERS].to_numpy() * np.tile(factors[self.photo_of], 2)
        self.labels = np.searchsorted(photos.trained_classes, regions["trained"].to_numpy(str))
        self.members = regions.groupby("photo").indices

        # Rare classes are shown more often than they occur, though less often than common ones.
        usable = self.roles != "ignore"
        weights = np.zeros(len(regions))
        weights[usable] = np.bincount(self.labels[usable])[self.labels[usable]] ** -0.5
        self.cumulative_weights = np.cumsum(weights)

    def passes(self, rows: np.ndarray, samples: np.ndarray) -> Iterator[tuple[torch.Tensor, list[Targets]]]:
        photos, origins = self._places(rows, samples)
        meshes, size = self.augmenter.source_mesh(samples), self.budget.batch_size
        for batch in np.arange(len(rows)).reshape(-1, size):
            sources = torch.from_numpy(np.stack([self._cut(photos[at], *origins[at]) for at in batch]))
            images = next(self.augmenter.batches(sources.permute(0, 3, 1, 2), np.arange(size), samples[batch], size))
            for part in np.array_split(np.arange(size), self.budget.passes_per_step):
                targets = [self._targets(photos[at], origins[at], meshes[at]) for at in batch[part]]
                yield _stitched(images[part], targets) if self.tiles_per_photo else (images[part], targets)

    def plain(self, rows: np.ndarray) -> Loader:
        return Loader(lambda: (self._whole(photo) for photo in rows), len(rows))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        # A whole photo goes there window by window.
        return (
            batch if isinstance(batch, WholePhoto) else super().transfer_batch_to_device(batch, device, dataloader_idx)
        )

    def _whole(self, photo: int) -> WholePhoto:
        width, height = self.job.data.rows[["width", "height"]].iloc[photo]
        return WholePhoto(self.pixels[photo], (width, height), self._scored_regions.get(photo, np.empty((0, 5))))

    @cached_property
    def _scored_regions(self) -> dict[Any, np.ndarray]:
        regions = self.job.data.regions(self.job.train, "scored")
        classes = np.searchsorted(self.job.data.scored_classes, regions["scored"].to_numpy(str))
        rows = np.column_stack([regions[CORNERS], np.where(regions["role"] == "object", classes, -1)])
        return {photo: rows[own] for photo, own in regions.groupby("photo").indices.items()}

    def _places(self, rows: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tile's photo and top left corner: anywhere in the row's photo, or around some particle."""
        if not self.tiles_per_photo:
            return rows, np.zeros((len(rows), 2), dtype=int)
        draws = uniform(self.job.split_seed, "tiles", samples, 4)
        anywhere, shifts = draws[:, 0] < self.background_share, draws[:, 2:]
        chosen = np.searchsorted(self.cumulative_weights, draws[:, 1] * self.cumulative_weights[-1], side="right")
        photos = np.where(anywhere, rows, self.photo_of[chosen])

        low, high = self.boxes[chosen, :2], self.boxes[chosen, 2:]
        around = low + shifts * (high - self.side - low)
        origins = np.where(anywhere[:, None], shifts * self.sizes[photos] - self.side / 2, around)
        return photos, origins.clip(0, (self.sizes[photos] - self.side).clip(0)).round().astype(int)

    def _cut(self, photo: int, left: int, top: int) -> np.ndarray:
        pixels = self.pixels[photo][top : top + self.side, left : left + self.side]
        if self.level_background:
            pixels = levelled(pixels, self.backgrounds[photo])
        return padded(pixels, self.side, self.side)

    def _targets(self, photo: int, origin: np.ndarray, mesh: np.ndarray) -> Targets:
        members = self.members.get(photo, np.empty(0, int))
        boxes = self.boxes[members] - np.tile(origin, 2)
        near = ((boxes[:, 2:] > 0) & (boxes[:, :2] < self.side)).all(axis=1)
        members, regions = members[near], move_boxes(boxes[near], mesh, self.side)

        roles = self.roles[members]
        centres, reach = (regions[:, :2] + regions[:, 2:]) / 2, (regions[:, 2:] - regions[:, :2]) / 2
        reach[roles == "point"] /= POINT_REACH
        boxes = np.hstack([centres - reach, centres + reach]).clip(0, self.side)
        shown = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) > LEAST_VISIBLE * (2 * reach).prod(axis=1)
        taught = shown & (roles != "ignore")
        return Targets(
            boxes=torch.tensor(boxes[taught], dtype=torch.float32),
            labels=torch.from_numpy(self.labels[members[taught]]),
            points=torch.from_numpy(roles[taught] == "point"),
            ignored=torch.tensor(boxes[roles == "ignore"], dtype=torch.float32),
            doubtful=torch.tensor(boxes[~taught | (roles == "point")], dtype=torch.float32),
        )


def _stitched(tiles: torch.Tensor, targets: list[Targets]) -> tuple[torch.Tensor, list[Targets]]:
    """The tiles as one picture. A network that always sees a tile's edge is far too sure in the middle of a photo."""
    count, channels, side, _ = tiles.shape
    rows = max(divisor for divisor in range(1, math.isqrt(count) + 1) if count % divisor == 0)
    picture = tiles.reshape(rows, -1, channels, side, side).permute(2, 0, 3, 1, 4).reshape(1, channels, rows * side, -1)
    moved = []
    for place, own in enumerate(targets):
        shift = side * torch.tensor(divmod(place, count // rows)[::-1] * 2)
        moved.append(own._replace(boxes=own.boxes + shift, ignored=own.ignored + shift, doubtful=own.doubtful + shift))
    return picture, [Targets(*map(torch.cat, zip(*moved, strict=True)))]
