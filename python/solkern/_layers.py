"""Reading other libraries' modules, and refusing any that a fused kernel would not match."""

from collections.abc import Iterable
from types import FunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._torch_internals import (
    BUILTIN_ATTENTION,
    BUILTIN_LINEAR,
    TRACING_TENSORS,
    constant_in_compiled_code,
    has_forward_hooks,
    parameters,
)

FLOATS = (torch.float32, torch.float16, torch.bfloat16)

WeightAndBias = tuple[Tensor, Tensor | None]


class Unsupported(ValueError):
    """Says why a module, or a call of it, is not one for solkern."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def plain_class(kind: type) -> type:
    """For the class that `accelerate` gave a module, the one that it had."""
    return kind.__dict__.get("_solkern_plain_class", kind)


def is_plain(tensor: object) -> bool:
    """Whether it is an ordinary dense tensor: not quantised, sharded, sparse or jagged."""
    kind = type(tensor)
    is_usual = kind is Tensor or kind is nn.Parameter
    if not (is_usual or (torch.compiler.is_compiling() and kind in TRACING_TENSORS)):
        return False
    assert isinstance(tensor, Tensor)
    return tensor.layout == torch.strided and not tensor.is_nested


def require_kernel_inputs(tensors: Iterable[Tensor | None]) -> None:
    """A kernel reads only plain tensors, and has no gradient."""
    records = torch.is_grad_enabled()
    for tensor in tensors:
        if tensor is None:
            continue
        if not is_plain(tensor):
            raise Unsupported("a tensor is sparse, jagged, quantised or sharded")
        if records and tensor.requires_grad:
            raise Unsupported("gradients are being recorded")


@constant_in_compiled_code
def _name_of_globals(function: FunctionType) -> str:
    return function.__globals__.get("__name__", "")


def defining_module(function: object) -> str:
    """The module that has its code. Unlike `__module__`, functools.wraps does not copy this."""
    return _name_of_globals(function) if isinstance(function, FunctionType) else ""


def require_unpatched(thing: object, method: str) -> None:
    """A fused kernel stands in for the method that this object's library wrote."""
    kind = type(thing)
    if method in thing.__dict__ or defining_module(getattr(kind, method)) != kind.__module__:
        raise Unsupported(f"its {kind.__name__} has hooks or patches on its {method}")


def require_no_hooks(module: nn.Module) -> None:
    if has_forward_hooks(module):
        raise Unsupported(f"its {type(module).__name__} has hooks, which a fused kernel would skip")


def require_fusable(module: nn.Module) -> None:
    """A fused kernel never calls this module, so nothing may depend on that call."""
    require_no_hooks(module)
    require_unpatched(module, "forward")


def require_builtin_attention() -> None:
    require(F.scaled_dot_product_attention is BUILTIN_ATTENTION, "torch's attention is patched")


def require_builtin_linear() -> None:
    if F.linear is not BUILTIN_LINEAR:
        raise Unsupported("torch's linear is patched")


def is_projection(layer: object) -> bool:
    """A Linear, or what quantisers and LoRA put in its place."""
    return hasattr(layer, "in_features") and hasattr(layer, "out_features")


# None if a program had patched it before solkern was imported.
LINEAR_FORWARD = (
    nn.Linear.forward if defining_module(nn.Linear.forward) == nn.Linear.__module__ else None
)


def read_linear(layer: Any) -> WeightAndBias:
    kind = type(layer)
    if plain_class(kind) is not nn.Linear:
        name = f"{kind.__module__}.{kind.__name__}"
        raise Unsupported(
            f"it has a {name} where a plain Linear should be; if that is LoRA, merge it first"
        )
    require_no_hooks(layer)
    is_own = nn.Linear.forward is LINEAR_FORWARD and kind.forward is getattr(
        kind, "_solkern_forward", LINEAR_FORWARD
    )
    if not is_own or "forward" in layer.__dict__:
        raise Unsupported("its Linear has hooks or patches on its forward")
    return weight_and_bias(layer)


def weight_and_bias(layer: nn.Module) -> WeightAndBias:
    """Of a module whose forward is nn.Linear's."""
    require_builtin_linear()
    try:
        own = parameters(layer)
        weight, bias = own["weight"], own["bias"]
    except KeyError:  # Pruning and parametrizations take them out of the parameters.
        weight, bias = layer.weight, layer.bias
    if not is_plain(weight):
        raise Unsupported("its weights are sparse, quantised or sharded")
    if weight.dtype not in FLOATS:
        raise Unsupported("its weights are not float32, float16 or bfloat16")
    return weight, bias


def half_of(joint: WeightAndBias, half: int) -> WeightAndBias:
    """One of the two layers in a joint weight and bias."""
    weight, bias = joint
    return weight.chunk(2)[half], None if bias is None else bias.chunk(2)[half]
