"""Faster forms of a block's linear layers, for those that never change and for those with LoRA adapters."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

Product = Callable[[Tensor], Tensor]


def frozen(layers: Sequence[Any], device: torch.device, dtype: torch.dtype, then: Product | None = None) -> Product:
    """The outputs of `layers` side by side, through the activation `then`, with no gradient. `layers` are not changed.

    On x86 the weights are laid out once as oneDNN wants them, which it would otherwise do in every call.
    """
    weights = [_matrix(layer).to(device).to(dtype) for layer in layers]
    weight = torch.cat(weights) if len(weights) > 1 else weights[0]
    bias = torch.cat([layer.bias for layer in layers]).to(device).to(dtype)
    product: Product = partial(nn.functional.linear, weight=weight, bias=bias)
    if device.type == "cpu" and _has_onednn():
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), None)
        if isinstance(then, nn.GELU):
            return partial(_packed_product, packed, bias, "gelu", then.approximate)
        product = partial(_packed_product, packed, bias, "none", "")
    return product if then is None else lambda inputs: then(product(inputs))


def adapted(layer: Any) -> Product:
    """What a peft LoRA layer computes, with its update added inside one product. Any other layer is itself."""
    if not hasattr(layer, "lora_A"):
        return layer
    down, up, scale = layer.lora_A.default, layer.lora_B.default, layer.scaling["default"]

    def product(inputs: Tensor) -> Tensor:
        # Not through the layer, which may give a view: adding to one in place costs copies in the backward pass.
        outputs = nn.functional.linear(inputs, _matrix(layer.base_layer), layer.base_layer.bias)
        return outputs.addmm_(down(inputs), up.weight.T, alpha=scale)

    return product


def _matrix(layer: Any) -> Tensor:
    """A row for each output."""
    return layer.weight.T if isinstance(layer, Conv1D) else layer.weight


def _has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def _packed_product(weight: Tensor, bias: Tensor, activation: str, variant: str, inputs: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, activation, [], variant)
