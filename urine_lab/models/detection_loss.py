"""What each anchor should say, and the loss for saying otherwise.

No shape here depends on the values, so a GPU never waits for the host, and a CUDA graph can hold the whole step.
"""

from typing import Literal, NamedTuple

import torch
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from urine_lab.models.box_coding import decode, encode, iou, iou_and_generalised
from urine_lab.models.retinanet import Outputs

POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4
# The score that a point asks for: the overlap to expect of a box whose size is a guess.
POINT_QUALITY = 0.7


class Targets(NamedTuple):
    """Those of one image, as a user's loss gets them."""

    boxes: torch.Tensor
    labels: torch.Tensor
    points: torch.Tensor  # whether a box's size is only its class's usual one
    ignored: torch.Tensor  # regions in which nothing is background
    doubtful: torch.Tensor  # boxes that it is not wrong to find


class Regions(NamedTuple):
    """Those of a batch, by (image, row of tiles, column of tiles, place). An unused place has all its marks false."""

    boxes: torch.Tensor  # in the pixels of the image
    labels: torch.Tensor
    taught: torch.Tensor
    points: torch.Tensor
    ignored: torch.Tensor
    doubtful: torch.Tensor

    def by_image(self) -> list[Targets]:
        return [
            Targets(boxes[taught], labels[taught], points[taught], boxes[ignored], boxes[doubtful])
            for boxes, labels, taught, points, ignored, doubtful in zip(*self, strict=True)
        ]


class _Tiling(NamedTuple):
    """A box meets only the anchors of its own tile, so that the work grows in step with the batch."""

    anchors: torch.Tensor  # (tiles, places, 4)
    places: torch.Tensor  # for each anchor of the image, its place among those

    @classmethod
    def of(cls, anchors: torch.Tensor, side: int, rows: int, columns: int) -> "_Tiling":
        column, row = ((anchors[:, :2] + anchors[:, 2:]) // (2 * side)).long().T
        tiles = row.clamp(max=rows - 1) * columns + column.clamp(max=columns - 1)
        ordered, order = tiles.sort(stable=True)
        ranks = order.argsort() - torch.searchsorted(ordered, tiles)
        # A coarse level gives some tiles more anchors than others. The spare places lie far from every box.
        table = anchors.new_tensor([-1e5, -1e5, 1 - 1e5, 1 - 1e5]).repeat(rows * columns, int(ranks.max()) + 1, 1)
        table[tiles, ranks] = anchors
        return cls(table, tiles * table.shape[1] + ranks)


def _assign(
    anchors: torch.Tensor, regions: Regions, matches: int, *, margin: bool
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """By (tile, anchor): whether it has a box, the place of that box, and whether it counts in the class loss.

    A box gets its `matches` best anchors. With `margin`, so are all above POSITIVE_IOU, and those just below rest.
    """
    boxes, _, taught, _, ignored, doubtful = (column.flatten(0, 1)[:, :, None] for column in regions)
    centres, ious = (anchors[:, None, :, :2] + anchors[:, None, :, 2:]) / 2, iou(boxes, anchors[:, None])
    inside = ((centres >= boxes[..., :2]) & (centres <= boxes[..., 2:])).all(dim=-1)
    resting = (ignored & inside) | ((doubtful | taught if margin else doubtful) & (ious >= NEGATIVE_IOU))

    # Anchors inside a large box overlap it equally; the nearest to its centre go first.
    distances = (centres - (boxes[..., :2] + boxes[..., 2:]) / 2).norm(dim=-1)
    best = (ious - 1e-4 * distances).topk(min(matches, ious.shape[-1])).indices
    claims = torch.zeros_like(inside).scatter_(-1, best, True)
    if margin:
        claims |= ious >= POSITIVE_IOU
    overlap, owner = (ious * (claims & taught)).max(dim=1)
    return overlap > 0, owner, (overlap > 0) | ~resting.any(dim=1)


class DetectionLoss:
    """`focal` is RetinaNet's own. With `quality`, a score learns its own box's IoU, and so ranks boxes better."""

    def __init__(self, kind: Literal["focal", "quality"], matches: int, tile: int) -> None:
        self.kind, self.matches, self.tile = kind, matches, tile
        self._tilings: dict[object, _Tiling] = {}

    def __call__(self, outputs: Outputs, batch: Regions) -> torch.Tensor:
        logits, offsets, anchors = outputs
        each = [self._wanted(anchors, Regions(*own)) for own in zip(*batch, strict=True)]
        owned, counted, boxes, labels, points = (torch.stack(column) for column in zip(*each, strict=True))
        classes = torch.arange(logits.shape[-1], device=logits.device)
        wanted = (owned[..., None] & (labels[..., None] == classes)).float()

        errors = (offsets - encode(boxes, anchors)).abs()
        if self.kind == "focal":
            class_losses = sigmoid_focal_loss(logits, wanted, alpha=0.25, gamma=2)
            box_losses = errors.sum(dim=-1)
        else:
            # An anchor without a box is taught no offsets, and its wild ones must not overflow.
            ious, generalised = iou_and_generalised(decode(offsets * owned[..., None], anchors), boxes)
            wanted = wanted * ious.detach().masked_fill(points, POINT_QUALITY)[..., None]
            entropies = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
            class_losses, box_losses = entropies * (logits.sigmoid() - wanted) ** 2, 1 - generalised
        # A point teaches a box's centre, and nothing of its size.
        box_losses = torch.where(points, errors[..., :2].sum(dim=-1) / 2, box_losses)
        return (class_losses.sum(dim=-1) * counted + box_losses * owned).sum() / owned.sum().clamp(min=len(owned))

    def _wanted(self, anchors: torch.Tensor, regions: Regions) -> tuple[torch.Tensor, ...]:
        """For each anchor of one image: `owned` and `counted`, then the box, label and point that it has."""
        rows, columns, places = regions.labels.shape
        if (key := (len(anchors), rows, columns, anchors.device)) not in self._tilings:
            self._tilings[key] = _Tiling.of(anchors, self.tile, rows, columns)
        tiling = self._tilings[key]
        owned, owner, counted = _assign(tiling.anchors, regions, self.matches, margin=self.kind == "focal")
        owner = owner + places * torch.arange(rows * columns, device=anchors.device)[:, None]
        owned, owner, counted = (column.flatten()[tiling.places] for column in (owned, owner, counted))
        boxes, labels, points = (own.flatten(0, 2)[owner] for own in (regions.boxes, regions.labels, regions.points))
        return owned, counted, torch.where(owned[:, None], boxes, anchors), labels, points
