"""Any timm or torchvision network, as a function from pixels to a vector or to feature maps.

The two libraries are imported late: these settings are read by every plan, also where nothing is left to train.
"""

import logging
import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

import torch
from pydantic import PositiveInt, model_validator
from safetensors import SafetensorError
from torch import nn

from urine_lab.core.errors import UserError, some
from urine_lab.models.sizing import Sized
from urine_lab.models.weights import TORCHVISION, check_name, weights_digest, weights_file

# It warns of the weights that a network cut short has no use for.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # each channel's mean and deviation


class Normalise(nn.Module):
    """From 0-255 to what the weights were trained on."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(
        self, mean: tuple[float, ...], std: tuple[float, ...], memory_format: torch.memory_format = torch.channels_last
    ) -> None:
        super().__init__()
        self.channels_last = memory_format == torch.channels_last
        self.register_buffer("mean", 255 * torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(-1, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        memory_format = torch.channels_last if self.channels_last else torch.contiguous_format
        return ((images - self.mean) / self.std).contiguous(memory_format=memory_format)


class PooledStage(nn.Module):
    def __init__(self, stages: nn.Module) -> None:
        super().__init__()
        self.stages = stages
        self.plane = (1, 2) if getattr(stages, "output_fmt", None) == "NHWC" else (2, 3)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.stages(images)[0].mean(self.plane)


@cache
def _strides(name: str, **sizing: Any) -> list[int]:
    import timm

    with torch.device("meta"):
        stages: Any = timm.create_model(name, features_only=True, **sizing).feature_info
    return [stage["reduction"] for stage in stages.info]


def _side_of_map(output: object) -> int:
    """Of one image's feature map, with its channels first or last. 0 for anything else, such as windows of tokens."""
    if isinstance(output, torch.Tensor) and output.ndim == 4 and len(output) == 1:
        return output.shape[2] if output.shape[2] in (output.shape[1], output.shape[3]) else 0
    return 0


class Backbone(Sized):
    backbone: str
    pretrained: bool
    weights: str | None

    @model_validator(mode="after")
    def _weights_are_used(self) -> Self:
        if self.weights and not self.pretrained:
            raise ValueError("a weights file needs pretrained=true")
        return self

    def portable(self) -> dict[str, Any]:
        """These settings, with the content of the weights in place of their path."""
        check_name(self.backbone)
        weights = weights_digest(self.backbone, self.weights) if self.pretrained else None
        return self.model_dump(mode="json") | {"weights": weights}

    def create(self, *, load: bool, logits: bool = False, max_stride: PositiveInt | None = None) -> nn.Sequential:
        """The normalisation, then the network. `load` is false where a bundle supplies the weights."""
        with self._building(load) as file:
            if self.backbone.startswith(TORCHVISION):
                return self._from_torchvision(file, logits, max_stride)
            return self._from_timm(file, logits, max_stride)

    def create_stages(self, strides: Sequence[int], *, load: bool) -> nn.Sequential:
        """The same, but giving a list of feature maps, one for each stride."""
        with self._building(load) as file:
            usable = not self.backbone.startswith(TORCHVISION) and not self._sizing
            stages = {stride: index for index, stride in enumerate(_strides(self.backbone))} if usable else {}
            if not set(strides) <= set(stages):
                raise UserError(
                    f"A detector needs a timm network that takes any size and has stages at the strides "
                    f"{some(strides)}, which {self.backbone} is not. Try resnet18.a1_in1k."
                )
            return nn.Sequential(*self._timm_parts(file, False, tuple(stages[stride] for stride in strides)))

    @contextmanager
    def _building(self, load: bool) -> Iterator[str | None]:
        """Yield the file of weights to start from, if any."""
        file = str(weights_file(self.backbone, self.weights)) if load and self.pretrained else None
        try:
            yield file
        except (RuntimeError, SafetensorError, pickle.UnpicklingError) as error:
            cause = " ".join(str(error).split())[:200]
            fix = f"Check that {file} holds its weights." if self.weights else "Try another model.max_stride."
            raise UserError(f"Cannot build {self.backbone}: {cause}. {fix}") from error

    def _from_timm(self, file: str | None, logits: bool, max_stride: int | None) -> nn.Sequential:
        stages = None if max_stride is None else self._last_stage(max_stride)
        normalise, network = self._timm_parts(file, logits, stages)
        return nn.Sequential(normalise, network if stages is None else PooledStage(network))

    def _timm_parts(self, file: str | None, logits: bool, stages: tuple[int, ...] | None) -> tuple[Normalise, Any]:
        import timm
        from timm.models.efficientnet import EfficientNetFeatures
        from timm.models.mobilenetv3 import MobileNetV3Features

        published, options = self._published, self._sizing
        loading: dict[str, Any] = {"pretrained": file is not None, "pretrained_cfg_overlay": {"file": file}}
        if file and self.weights:
            # Only the whole network loads strictly; one cut short would take any file and start at random.
            timm.create_model(self.backbone, **loading, **options)
        if stages is not None:
            options |= {"features_only": True, "out_indices": stages}
        elif not logits:
            options["num_classes"] = 0
        elif not published.num_classes:
            raise UserError(f"{self.backbone} was not trained to classify, so it has no logits. Use its embedding.")
        network = timm.create_model(self.backbone, **loading, **options)
        if isinstance(network, EfficientNetFeatures | MobileNetV3Features):
            # Unlike timm's other feature networks, these would run their later stages and discard the result.
            network.blocks = network.blocks[: network.feature_info.get_dicts()[-1]["stage"]]
        return Normalise(published.mean, published.std), network

    @property
    def _published(self) -> Any:
        import timm

        return timm.get_pretrained_cfg(self.backbone) or timm.models.PretrainedCfg()

    @property
    def _sizing(self) -> dict[str, Any]:
        return {"img_size": self.size} if self._published.fixed_input_size else {}

    def _last_stage(self, max_stride: int) -> tuple[int] | None:
        """The deepest stage within the stride, or None for a network with one stride, such as a ViT."""
        strides = _strides(self.backbone, **self._sizing)
        within = [index for index, stride in enumerate(strides) if stride <= max_stride]
        return None if len(set(strides)) == 1 else (max(within, default=0),)

    def _from_torchvision(self, file: str | None, logits: bool, max_stride: int | None) -> nn.Sequential:
        import torchvision

        if max_stride is not None:
            raise UserError(
                f"{self.backbone} is a torchvision network, whose later stages cannot be dropped. Set "
                "model.max_stride=null."
            )
        name = self.backbone.removeprefix(TORCHVISION)
        inception = {"aux_logits": False, "transform_input": True, "init_weights": True}
        network = torchvision.models.get_model(name, **(inception if name in ("googlenet", "inception_v3") else {}))
        if file:
            state = torch.load(file, map_location="cpu", weights_only=True)
            # DenseNet's files are from the time when a layer's name could hold a dot.
            state = {re.sub(r"(denselayer\d+\.\w+)\.([12])\.", r"\1\2.", key): value for key, value in state.items()}
            network.load_state_dict({key: value for key, value in state.items() if not key.lower().startswith("aux")})
        if not logits:
            # SqueezeNet's last layer is a convolution.
            layers = [path for path, module in network.named_modules() if isinstance(module, nn.Linear | nn.Conv2d)]
            heads = [path for path in layers if isinstance(network.get_submodule(path), nn.Linear)] or layers
            network.set_submodule(heads[-1], nn.Identity())
        return nn.Sequential(Normalise(*IMAGENET), network)

    def freeze(self, network: nn.Module, stride: int) -> None:
        """Stop training the layers that come before the first feature map which is coarser than this stride."""
        visited: list[nn.Module] = []
        coarse = False

        def visit(layer: nn.Module, _: object, output: object) -> None:
            nonlocal coarse
            visited.append(layer)
            if not coarse and (side := _side_of_map(output)) > 1:
                coarse = side < self.size // stride
                for earlier in [] if coarse else visited:
                    for parameter in earlier.parameters(recurse=False):
                        parameter.requires_grad = False

        hooks = [layer.register_forward_hook(visit) for layer in network.modules()]
        self._probe(network)
        for hook in hooks:
            hook.remove()

    def width_of(self, network: nn.Module) -> int:
        """The length of the network's vectors."""
        return self._probe(network).shape[1]

    def _probe(self, network: nn.Module) -> Any:
        training = network.training
        try:
            with torch.no_grad():
                return network.eval()(torch.zeros(1, 3, self.size, self.size))
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"{self.backbone} cannot take {self.size} px images ({error}). Change the size.") from error
        finally:
            network.train(training)
