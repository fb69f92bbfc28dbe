"""The blocks of features that a hybrid model joins."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import ConfigDict, Discriminator, Field, NonNegativeInt, PositiveFloat, PositiveInt, Tag, model_validator
from torch import nn

from urine_lab.augment.operations import luma
from urine_lab.core.errors import UserError
from urine_lab.core.parts import TARGET, blamed_on, build_callable, is_part
from urine_lab.core.settings import Settings
from urine_lab.features.lbp import lbp_histograms
from urine_lab.features.levelling import Input, level_input
from urine_lab.models.backbones import Backbone
from urine_lab.models.turning import over_turns


class Block(Settings):
    keep: PositiveInt | None  # how many features mRMR selects; None keeps all
    weight: PositiveFloat  # of each feature, after standardising

    def portable(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def extraction(self) -> dict[str, Any]:
        """The settings that decide the features themselves."""
        return {key: value for key, value in self.portable().items() if key not in Block.model_fields}


class ImageBlock(Block):
    size: int = Field(ge=16, le=1024)

    @abstractmethod
    def extractor(self, *, load: bool) -> nn.Module:
        """From float images (crops, 3, size, size) of 0 to 255 to their features."""


class Size(Block):
    """The particle's extent, which resizing a crop throws away."""

    kind: Literal["size"]

    @staticmethod
    def measure(extents: np.ndarray) -> np.ndarray:
        # Shorter and longer side, since a particle lies either way.
        return np.log(np.sort(extents, axis=1)).astype(np.float32)


class Texture(ImageBlock):
    kind: Literal["lbp"]
    cell: PositiveInt

    @model_validator(mode="after")
    def _cells_tile_the_image(self) -> Self:
        if self.size % self.cell:
            raise ValueError("size must be a multiple of cell")
        return self

    def extractor(self, *, load: bool) -> nn.Module:
        return _Histograms(self.cell)


class _Histograms(nn.Module):
    def __init__(self, cell: int) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return lbp_histograms((luma(images)[:, 0] + 0.5).byte(), self.cell)


class Network(Backbone, ImageBlock):
    kind: Literal["network"]
    # The sizes are multiples of DINOv2's patches, and the layers are its blocks.
    BY_SIDE: ClassVar[dict[int, dict[str, Any]]] = {
        0: {"size": 98, "layers": (3, 5, 7)},
        140: {"size": 154, "layers": (5, 7, 9)},
        200: {"size": 224, "layers": (5, 8, 11)},
    }
    output: Literal["logits", "embedding", "layers"]
    layers: tuple[NonNegativeInt, ...] | None
    input: Input
    class_token: bool = False  # of each layer, beside its mean over the centre
    turns: int = Field(1, ge=1, le=8)

    @model_validator(mode="after")
    def _layers_are_used(self) -> Self:
        if (self.output == "layers") != bool(self.layers):
            raise ValueError("list `layers` with output=layers, and set layers=null with the other outputs")
        if self.class_token and not self.layers:
            raise ValueError("class_token=true needs output=layers")
        return self

    def extractor(self, *, load: bool) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # an untrained network must be the same one in the cache and in the bundle
            network = self.create(load=load, logits=self.output == "logits")
        if self.class_token and not getattr(network[1], "num_prefix_tokens", 0):
            raise UserError(f"{self.backbone} has no class token. Set the block's class_token=false.")
        if self.layers:
            try:
                network[1] = _PooledLayers(network[1], self.layers, self.class_token)
            except (AttributeError, AssertionError) as error:
                raise UserError(
                    f"{self.backbone} has no layers {list(self.layers)}. List others, or set the block's "
                    "output=embedding and layers=null."
                ) from error
        level_input(network, self.input)
        self.width_of(network)  # refuses a size that the network cannot take
        return over_turns(network, self.turns).eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class _PooledLayers(nn.Module):
    """The mean of inner layers over the centre of the crop: the background, left out, gives specimens away."""

    def __init__(self, network: Any, layers: tuple[int, ...], class_token: bool) -> None:
        super().__init__()
        network.prune_intermediate_layers(list(layers))
        self.network, self.layers, self.class_token = network, list(layers), class_token

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        pooled = []
        options = {"norm": True, "stop_early": True, "intermediates_only": True}
        options |= {"return_prefix_tokens": True} if self.class_token else {}
        for layer in self.network.forward_intermediates(images, indices=self.layers, **options):
            if self.class_token:
                layer, tokens = layer
                pooled.append(tokens[:, 0])
            side = layer.shape[-1]
            centre = slice(math.floor(side * 0.3), math.ceil(side * 0.7))
            pooled.append(layer[:, :, centre, centre].mean(dim=(2, 3)))
        return torch.cat(pooled, dim=1)


class OwnBlock(ImageBlock):
    """A user's function or module. Settings other than a block's are its arguments."""

    model_config = ConfigDict(extra="allow")

    size: int = Field(64, ge=16, le=1024)
    keep: PositiveInt | None = None
    weight: PositiveFloat = 1

    def extractor(self, *, load: bool) -> nn.Module:
        part = dict(self.model_extra or {})
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # an untrained network must be the same one in the cache and in the bundle
            extractor = _AsFeatures(build_callable(part, size=self.size)).eval()
            with torch.no_grad(), blamed_on(part, f"Crops of {self.size} px cannot pass through"):
                shape = extractor(torch.zeros(2, 3, self.size, self.size)).shape
        if len(shape) != 2 or shape[0] != 2:
            raise UserError(
                f"{part[TARGET]} gives {tuple(shape)} for 2 crops. It must give a row of features for each."
            )
        return extractor


class _AsFeatures(nn.Module):
    def __init__(self, measure: Callable[[torch.Tensor], Any]) -> None:
        super().__init__()
        self.measure = measure

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self.measure(images.contiguous()), dtype=torch.float32)


def _kind_of(block: Any) -> Any:
    if isinstance(block, Block):
        return getattr(block, "kind", "own")
    return "own" if is_part(block) else block.get("kind") if isinstance(block, dict) else None


AnyBlock = Annotated[
    Annotated[Network, Tag("network")]
    | Annotated[Texture, Tag("lbp")]
    | Annotated[Size, Tag("size")]
    | Annotated[OwnBlock, Tag("own")],
    Discriminator(
        _kind_of, custom_error_type="kind", custom_error_message="give kind: network, lbp or size, or a _target_"
    ),
]


def extractors_of(blocks: Mapping[str, Block], *, load: bool) -> nn.ModuleDict:
    return nn.ModuleDict(
        {name: own.extractor(load=load) for name, own in blocks.items() if isinstance(own, ImageBlock)}
    )
