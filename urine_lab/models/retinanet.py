"""RetinaNet (Lin et al. 2017) from torchvision's parts, on any timm backbone."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import FeaturePyramidNetwork, box_iou, nms

from urine_lab.models.anchors import FIRST_STRIDE
from urine_lab.models.box_coding import decode
from urine_lab.models.folding import folded
from urine_lab.models.gpu_inference import ServedByGpu

PRIOR = 0.01
MIN_SCORE = 0.03
# In one window of a photo. They bound the time that a barely trained network takes, and leave room for crowds.
MAX_CANDIDATES, MAX_BOXES = 10_000, 2_000
VOTING_IOU = 0.6


class Outputs(NamedTuple):
    logits: torch.Tensor  # (images, anchors, classes)
    offsets: torch.Tensor  # (images, anchors, 4)
    anchors: torch.Tensor  # (anchors, 4)


class RetinaNet(nn.Module):
    def __init__(
        self,
        body: nn.Sequential,
        widths: list[int],
        *,
        n_classes: int,
        channels: int,
        head_depth: int,
        normalised: bool,
        anchor_sizes: Sequence[Sequence[float]],
        anchor_ratios: Sequence[float],
    ) -> None:
        """`body` gives feature maps from FIRST_STRIDE on. Further levels are made from the last of them."""
        super().__init__()
        self.body, self.n_classes = body, n_classes
        self.pyramid = FeaturePyramidNetwork(widths, channels, norm_layer=nn.BatchNorm2d if normalised else None)
        self.coarser = nn.ModuleList(nn.Conv2d(channels, channels, 3, 2, 1) for _ in anchor_sizes[len(widths) :])
        self.anchors = AnchorGenerator(tuple(map(tuple, anchor_sizes)), (tuple(anchor_ratios),) * len(anchor_sizes))

        def head(outputs: int, bias: float) -> nn.Sequential:
            hidden = [nn.Conv2d(channels, channels, 3, padding=1) for _ in range(head_depth)]
            last = nn.Conv2d(channels, outputs * len(anchor_sizes[0]) * len(anchor_ratios), 3, padding=1)
            for layer in (*hidden, last):
                # The paper's 0.01 fades the signal in a narrow head.
                deviation = math.sqrt(2 / (9 * channels)) if normalised and layer is not last else 0.01
                nn.init.normal_(layer.weight, std=deviation)
                nn.init.constant_(layer.bias, bias if layer is last else 0)  # type: ignore[arg-type]
            return nn.Sequential(*(part for layer in hidden for part in (layer, nn.ReLU(inplace=True))), last)

        self.classify = head(n_classes, math.log(PRIOR / (1 - PRIOR)))
        self.regress = head(4, 0)

    def forward(self, images: torch.Tensor) -> Outputs:
        stages = OrderedDict((str(index), stage) for index, stage in enumerate(self.body(images)))
        levels = list(self.pyramid(stages).values())
        for index, layer in enumerate(self.coarser):
            levels.append(layer(levels[-1].relu() if index else levels[-1]))

        def by_anchor(head: nn.Module, width: int) -> torch.Tensor:
            return torch.cat([head(level).permute(0, 2, 3, 1).reshape(len(images), -1, width) for level in levels], 1)

        self.anchors.set_cell_anchors(torch.float32, images.device)
        strides = [[FIRST_STRIDE << index] * 2 for index in range(len(levels))]
        anchors = torch.cat(self.anchors.grid_anchors([level.shape[2:] for level in levels], strides))
        return Outputs(by_anchor(self.classify, self.n_classes).float(), by_anchor(self.regress, 4).float(), anchors)


class Candidates(nn.Module):
    """From uint8 pixels (height, width, 3) to a row for each anchor: score, class, offsets, and the anchor itself."""

    def __init__(self, network: RetinaNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        logits, offsets, anchors = self.network(pixels.permute(2, 0, 1)[None].float())
        scores, labels = logits[0].sigmoid().max(dim=1, keepdim=True)
        return torch.cat([scores, labels.float(), offsets[0], anchors], dim=1)


class PostProcessor(nn.Module):
    """From uint8 pixels (height, width, 3) to a row of corners, score and class for each particle, highest first."""

    def __init__(self, candidates: nn.Module, max_overlap: float) -> None:
        super().__init__()
        self.candidates, self.max_overlap = candidates, max_overlap

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        rows = self.candidates(pixels)
        rows = rows[(rows[:, 0] > MIN_SCORE).nonzero()[:, 0]]
        rows = rows[rows[:, 0].argsort(descending=True)[:MAX_CANDIDATES]]
        boxes, scores = decode(rows[:, 2:6], rows[:, 6:]), rows[:, 0]
        # Across classes, so that a doubtful particle is not counted twice.
        kept = nms(boxes, scores, self.max_overlap)[:MAX_BOXES]
        votes = (box_iou(boxes[kept], boxes) > VOTING_IOU) * scores**2
        return torch.cat([votes @ boxes / votes.sum(dim=1, keepdim=True), rows[kept, :2]], dim=1)


def finder(network: RetinaNet, max_overlap: float, device: torch.device) -> Callable[[np.ndarray], np.ndarray]:
    """A quick copy of the network as it is now, from pixels to the rows of a `PostProcessor`."""
    return _as_function(PostProcessor(_quick(network, device), max_overlap), device)


def gpu_finder(network: RetinaNet, max_overlap: float, device: str) -> Callable[[np.ndarray], np.ndarray]:
    """The same for many threads. Each picks its own boxes, so that the card waits for none of them."""
    cpu = torch.device("cpu")
    return _as_function(PostProcessor(ServedByGpu(_quick(network, cpu), device), max_overlap), cpu)


def _quick(network: RetinaNet, device: torch.device) -> Candidates:
    example = torch.randint(100, 156, (1, 3, 64, 64), generator=torch.Generator().manual_seed(0))
    return Candidates(folded(network.to(device), example.to(device)))


def _as_function(network: PostProcessor, device: torch.device) -> Callable[[np.ndarray], np.ndarray]:
    @torch.inference_mode()
    def find(pixels: np.ndarray) -> np.ndarray:
        # Half precision would round the corners to several pixels.
        with torch.autocast(device.type, enabled=False):
            return network(torch.from_numpy(pixels).to(device)).cpu().numpy()

    return find
