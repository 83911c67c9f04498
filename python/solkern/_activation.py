"""Recognises a layer's activation by its values, and notices when it is changed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._attributes import EVERY_MODULES_ATTRIBUTES, SeenAttribute, look_up
from ._layers import Unsupported, require, require_no_hooks

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}
_UNKNOWN_ACTIVATION = "its activation is not SiLU or a GELU"


def _name_of(activation: Any) -> str:
    """Compares it with the known ones over float32's whole range."""
    if isinstance(activation, nn.Module):
        has_state = any(True for _ in (*activation.parameters(), *activation.buffers()))
        require(not has_state and not list(activation.children()), _UNKNOWN_ACTIVATION)
        activation = activation.forward
    x = torch.logspace(-6, 38, 1000, dtype=torch.float64, device="cpu")
    x = torch.cat([-x, x])
    try:
        y = activation(x.clone())
        for name, known in _ACTIVATIONS.items():
            if torch.allclose(y, known(x), rtol=1e-7, atol=1e-9):
                return name
    except Exception as error:  # It need not take float64, or a vector.
        raise Unsupported(_UNKNOWN_ACTIVATION) from error
    raise Unsupported(_UNKNOWN_ACTIVATION)


@dataclass(frozen=True)
class Activation:
    name: str
    layer: tuple[str, ...] | None = None  # Its path, if it is a module.
    attributes: tuple[SeenAttribute, ...] = ()

    @staticmethod
    def of(module: nn.Module, path: tuple[str, ...]) -> "Activation":
        found = look_up(module, path)
        if not isinstance(found, nn.Module):
            return Activation(_name_of(found), None, (SeenAttribute.of(module, path),))
        names = ("forward", *sorted(vars(found).keys() - EVERY_MODULES_ATTRIBUTES))
        paths = [path, *((*path, name) for name in names if not name.startswith("_is_hf_"))]
        seen = tuple(SeenAttribute.of(module, each) for each in paths)
        return Activation(_name_of(found), path, seen)

    def require_unchanged(self, module: nn.Module) -> None:
        for seen in self.attributes:
            seen.require_unchanged(module)
        if self.layer is not None:
            require_no_hooks(look_up(module, self.layer))
