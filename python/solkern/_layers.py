"""Reading other libraries' modules, and refusing any that a fused kernel would not match."""

import torch
from torch import Tensor, nn

PLAIN_TENSORS = (Tensor, nn.Parameter)
FLOATS = (torch.float32, torch.float16, torch.bfloat16)


class Unsupported(ValueError):
    """Says why a module, or a call of it, is not one for solkern."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def require_unhooked(module: nn.Module) -> None:
    """A fused kernel never calls it, so nothing may depend on that call."""
    if module._forward_hooks or module._forward_pre_hooks or "forward" in module.__dict__:
        raise Unsupported(f"its {type(module).__name__} has hooks, which a fused kernel would skip")


def read_linear(layer: nn.Module) -> tuple[Tensor, Tensor | None]:
    if type(layer) is not nn.Linear:
        kind = f"{type(layer).__module__}.{type(layer).__name__}"
        raise Unsupported(f"it has a {kind} where a plain Linear should be, as with LoRA")
    require_unhooked(layer)
    weight = layer.weight
    require(type(weight) in PLAIN_TENSORS, "its weights are quantised or sharded")
    require(weight.dtype in FLOATS, "its weights are not float32, float16 or bfloat16")
    return weight, layer.bias


def halves(pair: tuple[Tensor, Tensor | None], half: int) -> tuple[Tensor, Tensor | None]:
    """One of the two layers in a joint weight and bias."""
    weight, bias = pair
    return weight.chunk(2)[half], None if bias is None else bias.chunk(2)[half]
