"""A user's network, behind the normalisation that ours have."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from urine_lab.core.errors import UserError
from urine_lab.core.parts import TARGET, blamed_on, build, open_parameters
from urine_lab.models.backbones import IMAGENET, Normalise


def own_network(part: Mapping[str, Any], size: int, n_classes: int | None = None) -> tuple[nn.Sequential, Any]:
    """The network, and what it gives for two images. That call also sizes its lazy layers."""
    counts = {} if n_classes is None else dict.fromkeys(["n_classes", "num_classes"], n_classes)
    # Under another name, the number of classes is the first argument that the config leaves open.
    network = build(
        part,
        *([n_classes] if counts and open_parameters(part)[:1] not in ([], ["n_classes"], ["num_classes"]) else []),
        **counts,
    )
    if not isinstance(network, nn.Module):
        raise UserError(f"model.network: {part[TARGET]} must give a torch.nn.Module.")
    # In the usual memory format, without which a `view` fails.
    whole = nn.Sequential(Normalise(*IMAGENET, torch.contiguous_format), network)
    with torch.no_grad(), blamed_on(part, f"Images of {size} px (model.size) cannot pass through"):
        output = whole.eval()(torch.zeros(2, 3, size, size))
    return whole.train(), output
