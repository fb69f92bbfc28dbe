"""Starting a network from a trained model, which may know other classes."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from urine_lab.core.settings import Settings
from urine_lab.data.file_index import comparable


class WarmStart(Settings):
    file: Path
    digest: str
    classes: tuple[str, ...]  # in the order of its outputs

    @torch.no_grad()
    def apply(self, network: nn.Module, output: nn.Module, classes: Sequence[str]) -> None:
        """`output` is the layer that scores the classes: once, or once for each anchor. New classes start afresh."""
        old, new = load_file(self.file), network.state_dict()
        prefix = next(f"{name}." for name, layer in network.named_modules() if layer is output)
        known = {comparable(name): row for row, name in enumerate(self.classes)}
        for name in old.keys() & new.keys():
            before, now = old[name], new[name]
            if not name.startswith(prefix):
                # Other data may need other anchors.
                if before.shape == now.shape:
                    now.copy_(before)
            elif len(before) * len(classes) == len(now) * len(self.classes):
                for row, key in enumerate(map(comparable, classes)):
                    if key in known:
                        now[row :: len(classes)] = before[known[key] :: len(self.classes)]
