"""Finds the formula of a small module's forward, by calling it with stand-ins.

The stand-ins can do only what a gated MLP does: call a layer, multiply, split in two, apply SiLU,
and pass an idle dropout. Anything else raises an error, so no step, in place or not, can go
unnoticed. Unlike torch.fx, this also lists the attributes that forward read, since the formula
holds only while they stay.
"""

from dataclasses import dataclass, field
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from ._attributes import SCALARS, Missing, SeenAttribute, look_up
from ._layers import require

# "x", or a step: ("call", the layer's path, a), ("mul", a, b), ("silu", a) or ("half", 0 or 1, a).
Formula = str | tuple[Any, ...]


@dataclass
class Trace:
    result: Formula = "x"
    steps: list[Formula] = field(default_factory=list)  # Whether the result uses them or not.
    attributes: list[SeenAttribute] = field(default_factory=list)


class _Tensor:
    __slots__ = ("formula", "trace")

    def __init__(self, trace: Trace, formula: Formula) -> None:
        self.trace, self.formula = trace, formula

    def step(self, *formula: object) -> "_Tensor":
        self.trace.steps.append(formula)
        return _Tensor(self.trace, formula)

    def __bool__(self) -> bool:
        raise TypeError("it branches on a tensor")

    def __eq__(self, other: object) -> bool:
        raise TypeError("it compares a tensor")

    def __mul__(self, other: "_Tensor") -> "_Tensor":
        return self.step("mul", self.formula, other.formula)

    def chunk(self, chunks: int, dim: int = 0) -> tuple["_Tensor", ...]:
        require((chunks, dim) == (2, -1), "it splits a tensor other than in halves")
        return tuple(self.step("half", half, self.formula) for half in (0, 1))


def _silu(input: _Tensor, inplace: bool = False) -> _Tensor:
    require(not inplace, "it changes a tensor in place")
    return input.step("silu", input.formula)


def _dropout(
    input: _Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> _Tensor:
    require(not training, "its dropout is on")
    return input


class _Object:
    """The module, one of its layers, or something else that it holds, such as its config."""

    __slots__ = ("__module", "__path", "__trace")  # So forward cannot keep anything on it.

    def __init__(self, module: nn.Module, path: tuple[str, ...], trace: Trace) -> None:
        self.__module, self.__path, self.__trace = module, path, trace

    def __getattr__(self, name: str) -> object:
        path = (*self.__path, name)
        self.__trace.attributes.append(SeenAttribute.of(self.__module, path))
        value = look_up(self.__module, path)
        if value is Missing:
            raise AttributeError(name)
        if value is F.silu:
            return _silu
        return value if isinstance(value, SCALARS) else _Object(self.__module, path, self.__trace)

    def __bool__(self) -> bool:
        raise TypeError("it branches on an object")

    def __eq__(self, other: object) -> bool:
        raise TypeError("it compares an object")

    def __call__(self, operand: _Tensor) -> _Tensor:
        require(isinstance(look_up(self.__module, self.__path), nn.Module), "it calls no layer")
        return operand.step("call", self.__path, operand.formula)


_FUNCTIONAL = SimpleNamespace(silu=_silu, dropout=_dropout)
_NN = SimpleNamespace(functional=_FUNCTIONAL)
_GLOBALS = {id(torch): SimpleNamespace(nn=_NN), id(nn): _NN, id(F): _FUNCTIONAL, id(F.silu): _silu}


def trace(module: nn.Module) -> Trace:
    """Raises some exception if forward does more than the stand-ins can."""
    forward = type(module).forward
    scope: dict[str, object] = {
        name: _GLOBALS[id(value)]
        for name, value in forward.__globals__.items()
        if id(value) in _GLOBALS
    }
    scope["__builtins__"] = {"getattr": getattr, "hasattr": hasattr}
    names = len(scope)
    found = Trace()
    confined = FunctionType(forward.__code__, scope, argdefs=forward.__defaults__)
    found.result = confined(_Object(module, (), found), _Tensor(found, "x")).formula
    require(len(scope) == names, "it sets a global variable")
    return found
