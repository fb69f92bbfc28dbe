"""What each anchor should say, and the loss for saying otherwise."""

from typing import Literal, NamedTuple

import torch
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss, sigmoid_focal_loss

from urine_lab.models.retinanet import CODER, Outputs

POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4
# The score that a point asks for: the overlap to expect of a box whose size is a guess.
POINT_QUALITY = 0.7


class Targets(NamedTuple):
    """Those of one image."""

    boxes: torch.Tensor
    labels: torch.Tensor
    points: torch.Tensor  # whether a box's size is only its class's usual one
    ignored: torch.Tensor  # regions in which nothing is background
    doubtful: torch.Tensor  # boxes that it is not wrong to find


def assign(anchors: torch.Tensor, targets: Targets, matches: int, *, margin: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Each anchor's box or -1, and whether it counts in the class loss.

    A box gets its `matches` best anchors. With `margin`, so are all above POSITIVE_IOU, and those just below rest.
    """
    centres = (anchors[:, :2] + anchors[:, 2:]) / 2
    inside = ((centres >= targets.ignored[:, None, :2]) & (centres <= targets.ignored[:, None, 2:])).all(dim=2)
    resting = inside.any(dim=0) | (box_iou(targets.doubtful, anchors) >= NEGATIVE_IOU).any(dim=0)
    if not len(targets.boxes):
        return torch.full_like(resting, -1, dtype=torch.long), ~resting

    ious = box_iou(targets.boxes, anchors)
    # Anchors inside a large box overlap it equally; the nearest to its centre go first.
    distances = (centres - (targets.boxes[:, None, :2] + targets.boxes[:, None, 2:]) / 2).norm(dim=2)
    best = (ious - 1e-4 * distances).topk(min(matches, len(anchors)), dim=1).indices
    claims = torch.zeros_like(ious, dtype=torch.bool).scatter_(1, best, True)
    if margin:
        claims |= ious >= POSITIVE_IOU
        resting |= ious.amax(dim=0) >= NEGATIVE_IOU
    overlap, owner = (ious * claims).max(dim=0)
    return torch.where(overlap > 0, owner, -1), (overlap > 0) | ~resting


def detection_loss(
    outputs: Outputs, batch: list[Targets], kind: Literal["focal", "quality"], matches: int
) -> torch.Tensor:
    """`focal` is RetinaNet's own. With `quality`, a score learns its own box's IoU, and so ranks boxes better."""
    assigned = [assign(outputs.anchors, targets, matches, margin=kind == "focal") for targets in batch]
    owners, counted = (torch.stack(column) for column in zip(*assigned, strict=True))
    image, anchor = (owners >= 0).nonzero().T
    firsts = torch.tensor([0, *(len(targets.boxes) for targets in batch)], device=image.device).cumsum(0)
    boxes, labels, points, *_ = (torch.cat(column) for column in zip(*batch, strict=True))
    boxes, labels, points = (column[firsts[image] + owners[image, anchor]] for column in (boxes, labels, points))

    offsets, anchors = outputs.offsets[image, anchor], outputs.anchors[anchor]
    wanted = torch.zeros_like(outputs.logits)
    errors = (offsets - CODER.encode_single(boxes, anchors)).abs()
    if kind == "focal":
        wanted[image, anchor, labels] = 1
        class_losses = sigmoid_focal_loss(outputs.logits, wanted, alpha=0.25, gamma=2)
        box_losses = errors.sum(dim=1)
    else:
        predicted = CODER.decode_single(offsets, anchors)
        ious = box_iou(predicted.detach()[:, None], boxes[:, None]).flatten()
        wanted[image, anchor, labels] = torch.where(points, POINT_QUALITY, ious)
        entropies = functional.binary_cross_entropy_with_logits(outputs.logits, wanted, reduction="none")
        class_losses = entropies * (outputs.logits.sigmoid() - wanted) ** 2
        box_losses = generalized_box_iou_loss(predicted, boxes)
    # A point teaches a box's centre, and nothing of its size.
    box_losses = torch.where(points, errors[:, :2].sum(dim=1) / 2, box_losses)
    return ((class_losses.sum(dim=2) * counted).sum() + box_losses.sum()) / max(len(image), len(batch))
