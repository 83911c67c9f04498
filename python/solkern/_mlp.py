"""Recognises a gated MLP by what its forward computes, since many alike ones compute more."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from ._layers import Unsupported, halves, read_linear, require, require_unhooked

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}
_NOT_GATED = "it does not compute down(activation(gate(x)) * up(x))"


class _ShallowTracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return True


def _formula(node: Any) -> Any:
    """The expression behind a node, as nested tuples."""
    if not isinstance(node, fx.Node):
        return node
    operands = tuple(_formula(operand) for operand in (*node.args, *node.kwargs.values()))
    if node.op == "placeholder":
        return "x"
    return (
        ("module", node.target, *operands) if node.op == "call_module" else (node.target, *operands)
    )


def _name_of(activation: Any) -> str:
    x = torch.logspace(-3, 3, 200, dtype=torch.float64, device="cpu")
    x = torch.cat([-x, x])
    for name, known in _ACTIVATIONS.items():
        if torch.allclose(activation(x.clone()), known(x), rtol=1e-7, atol=1e-9):
            return name
    raise Unsupported("its activation is not SiLU or a GELU")


@dataclass(frozen=True)
class Projection:
    layer: str
    half: int | None = None  # Of a joint weight.

    @staticmethod
    def parse(formula: Any) -> "Projection":
        match formula:
            case ("module", layer, "x"):
                return Projection(layer)
            case (operator.getitem, ("chunk", ("module", layer, "x"), 2, -1), 0 | 1 as half):
                return Projection(layer, half)
        raise Unsupported(_NOT_GATED)

    def read(self, module: nn.Module) -> tuple[Tensor, Tensor | None]:
        pair = read_linear(module.get_submodule(self.layer))
        return pair if self.half is None else halves(pair, self.half)


@dataclass(frozen=True)
class MlpPlan:
    projections: tuple[Projection, Projection, Projection]  # Gate, up and down.
    activation: str
    activation_module: str | None

    @staticmethod
    def of(module: nn.Module) -> "MlpPlan":
        try:
            *_, output = _ShallowTracer().trace(module).nodes
        except Exception as error:  # Tracing fails in many ways on code that branches on values.
            raise Unsupported(_NOT_GATED) from error
        match _formula(output.args[0]):
            case ("module", down, (operator.mul, first, second)):
                for activated, up in ((first, second), (second, first)):
                    match activated:
                        case ("module", name, tuple() as gate):
                            activation = _name_of(module.get_submodule(name))
                        case (F.silu, gate) | (F.silu, gate, False):
                            name, activation = None, "silu"
                        case _:
                            continue
                    layers = (Projection.parse(gate), Projection.parse(up), Projection(down))
                    plan = MlpPlan(layers, activation, name)
                    plan.read(module)
                    return plan
        raise Unsupported(_NOT_GATED)

    def read(self, module: nn.Module) -> tuple[list[Tensor], list[Tensor | None]]:
        """The weights and biases as they are now."""
        if self.activation_module is not None:
            require_unhooked(module.get_submodule(self.activation_module))
        gate, up, down = (projection.read(module) for projection in self.projections)
        require(gate[0].shape == up[0].shape, _NOT_GATED)
        return [gate[0], up[0], down[0]], [gate[1], up[1], down[1]]
