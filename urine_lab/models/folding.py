"""Folding batch normalisation into the convolutions before it, which makes prediction faster."""

import copy
from typing import Any

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval


@torch.no_grad()
def folded[Network: nn.Module](network: Network, example: torch.Tensor) -> Network:
    """A copy for evaluation. The network must give a tensor, or a tuple of them, for the example."""
    plain, fast = copy.deepcopy(network).eval(), copy.deepcopy(network).eval()
    names = {layer: name for name, layer in fast.named_modules()}
    calls: list[tuple[nn.Module, Any, Any]] = []
    hooks = [layer.register_forward_hook(lambda *call: calls.append(call)) for layer in names]
    expected = fast(example)
    for hook in hooks:
        hook.remove()

    made_by = {id(output): layer for layer, _, output in calls if type(layer) is nn.Conv2d}
    for layer, inputs, _ in calls:
        if isinstance(layer, nn.BatchNorm2d) and (convolution := made_by.get(id(inputs[0]))):
            fast.set_submodule(names[convolution], fuse_conv_bn_eval(convolution, layer))
            # timm keeps the activation inside the normalisation.
            fast.set_submodule(names[layer], getattr(layer, "act", nn.Identity()))
    # It is wrong where a shortcut reads a convolution's output too, as in networks with pre-activation.
    agrees = all(torch.allclose(a, b, rtol=0.01, atol=0.01) for a, b in zip(fast(example), expected, strict=True))
    if not agrees:
        return plain
    channels_last = all(
        own.is_contiguous(memory_format=torch.channels_last) for own in plain.parameters() if own.ndim == 4
    )
    return fast.to(memory_format=torch.channels_last) if channels_last else fast  # type: ignore[call-overload]
