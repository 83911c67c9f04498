"""Recognises a gated MLP by what its forward computes, since many alike ones compute more."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ._attributes import SeenAttribute, look_up
from ._layers import (
    Unsupported,
    WeightAndBias,
    half_of,
    read_linear,
    require,
    require_no_hooks,
)
from ._tracing import Formula, Trace, trace

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}
_NOT_GATED = "it does not compute down(activation(gate(x)) * up(x))"
_UNKNOWN_ACTIVATION = "its activation is not SiLU or a GELU"
_EVERY_MODULES_ATTRIBUTES = frozenset(vars(nn.Module()))

Path = tuple[str, ...]


def _name_of(activation: Any) -> str:
    """Compares it with the known ones over float32's whole range."""
    has_state = any(True for _ in (*activation.parameters(), *activation.buffers()))
    require(not has_state and not list(activation.children()), _UNKNOWN_ACTIVATION)
    x = torch.logspace(-6, 38, 1000, dtype=torch.float64, device="cpu")
    x = torch.cat([-x, x])
    try:
        y = activation.forward(x.clone())
        for name, known in _ACTIVATIONS.items():
            if torch.allclose(y, known(x), rtol=1e-7, atol=1e-9):
                return name
    except Exception as error:  # It need not take float64, or a vector.
        raise Unsupported(_UNKNOWN_ACTIVATION) from error
    raise Unsupported(_UNKNOWN_ACTIVATION)


def _attributes_of_activation(module: nn.Module, path: Path) -> tuple[SeenAttribute, ...]:
    names = ("forward", *sorted(vars(look_up(module, path)).keys() - _EVERY_MODULES_ATTRIBUTES))
    paths = [path, *((*path, name) for name in names if not name.startswith("_is_hf_"))]
    return tuple(SeenAttribute.of(module, each) for each in paths)


@dataclass(frozen=True)
class Projection:
    layer: Path
    half: int | None = None  # Of a joint weight.

    @staticmethod
    def parse(formula: Formula) -> "Projection":
        match formula:
            case ("call", layer, "x"):
                return Projection(layer)
            case ("half", half, ("call", layer, "x")):
                return Projection(layer, half)
        raise Unsupported(_NOT_GATED)

    def read(self, module: nn.Module) -> WeightAndBias:
        whole = read_linear(look_up(module, self.layer))
        return whole if self.half is None else half_of(whole, self.half)


@dataclass(frozen=True)
class MlpPlan:
    projections: tuple[Projection, Projection, Projection]  # Gate, up and down.
    activation: str
    activation_layer: Path | None
    activation_attributes: tuple[SeenAttribute, ...]
    other_attributes: tuple[SeenAttribute, ...]  # What else forward read, as for a branch.

    @staticmethod
    def of(module: nn.Module) -> "MlpPlan":
        try:
            found = trace(module)
        except Exception as error:
            raise Unsupported(_NOT_GATED) from error
        match found.result:
            case ("call", down, ("mul", first, second)):
                for activated, up in ((first, second), (second, first)):
                    match activated:
                        case ("call", layer, tuple() as gate):
                            return MlpPlan._from_parts(module, found, gate, layer, up, down)
                        case ("silu", gate):
                            return MlpPlan._from_parts(module, found, gate, None, up, down)
        raise Unsupported(_NOT_GATED)

    @staticmethod
    def _from_parts(
        module: nn.Module, found: Trace, gate: Formula, layer: Path | None, up: Formula, down: Path
    ) -> "MlpPlan":
        projections = (Projection.parse(gate), Projection.parse(up), Projection(down))
        # A step that the result does not use may still change a tensor in place.
        is_joint = projections[0].half is not None
        require(gate != up and len(found.steps) == 5 + is_joint, _NOT_GATED)
        layers = {layer, *(projection.layer for projection in projections)}
        return MlpPlan(
            projections,
            "silu" if layer is None else _name_of(look_up(module, layer)),
            layer,
            () if layer is None else _attributes_of_activation(module, layer),
            tuple(seen for seen in found.attributes if seen.path not in layers),
        )

    def read(self, module: nn.Module) -> tuple[list[Tensor], list[Tensor | None]]:
        """The weights and biases as they are at this moment."""
        for seen in self.activation_attributes:
            seen.require_unchanged(module)
        if self.activation_layer is not None:
            require_no_hooks(look_up(module, self.activation_layer))
        gate, up, down = [projection.read(module) for projection in self.projections]
        require(gate[0].shape == up[0].shape, _NOT_GATED)
        return [gate[0], up[0], down[0]], [gate[1], up[1], down[1]]
