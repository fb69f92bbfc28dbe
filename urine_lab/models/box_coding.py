"""Boxes as offsets from their anchors, and their overlaps. torchvision's versions make a GPU wait for the host."""

import math

import torch

MOST_GROWTH = math.log(1000 / 16)


def _centres_and_sides(boxes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    sides = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2] + sides / 2, sides


def encode(boxes: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
    (centres, sides), (origins, units) = _centres_and_sides(boxes), _centres_and_sides(anchors)
    return torch.cat([(centres - origins) / units, (sides / units).log()], dim=-1)


def decode(offsets: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
    origins, units = _centres_and_sides(anchors)
    centres, reach = origins + offsets[..., :2] * units, offsets[..., 2:].clamp(max=MOST_GROWTH).exp() * units / 2
    return torch.cat([centres - reach, centres + reach], dim=-1)


def _area(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    width, height = (high - low).clamp(min=0).unbind(dim=-1)
    return width * height


def _iou_and_union(first: torch.Tensor, second: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    (low, high), (other_low, other_high) = first.chunk(2, dim=-1), second.chunk(2, dim=-1)
    common = _area(low.maximum(other_low), high.minimum(other_high))
    union = _area(low, high) + _area(other_low, other_high) - common
    return common / union, union


def iou(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Of each pair, with broadcasting. One of the two must have an area."""
    return _iou_and_union(first, second)[0]


def iou_and_generalised(first: torch.Tensor, second: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The second is that of Rezatofighi et al. 2019."""
    overlap, union = _iou_and_union(first, second)
    hull = _area(first[..., :2].minimum(second[..., :2]), first[..., 2:].maximum(second[..., 2:]))
    return overlap, overlap - (hull - union) / hull
