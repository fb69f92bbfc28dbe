"""Starting a network from a trained model, which may know other classes."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from urine_lab.core.errors import UserError
from urine_lab.core.settings import Settings
from urine_lab.data.file_index import comparable


class WarmStart(Settings):
    file: Path
    digest: str
    classes: tuple[str, ...]  # in the order of its outputs

    @torch.no_grad()
    def apply(self, network: nn.Module, backbone: nn.Module, output: nn.Module, classes: Sequence[str]) -> None:
        """`output` is the layer that scores the classes: once, or once for each anchor. New classes start afresh."""
        old, prefixes = load_file(self.file), {layer: f"{name}." for name, layer in network.named_modules()}
        known = {comparable(name): row for row, name in enumerate(self.classes)}
        for name, now in network.state_dict().items():
            if name.startswith(prefixes[output]):
                for row, key in enumerate(map(comparable, classes)):
                    if key in known:
                        before, own = old[name][known[key] :: len(self.classes)], now[row :: len(classes)]
                        # Other data may need more or fewer anchors, and then each starts from their mean.
                        own.copy_(before if len(before) == len(own) else before.mean(dim=0))
            elif name in old and old[name].shape == now.shape:
                now.copy_(old[name])
            elif name.startswith(prefixes[backbone]):
                raise UserError(f"{self.file} does not fit this backbone ({name}). Give that model's model.size.")
