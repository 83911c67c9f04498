"""Notices when an attribute that a decision rested on has changed."""

import functools
import types
from dataclasses import dataclass
from typing import Any

from torch import nn

from ._layers import Unsupported
from ._torch_internals import children

SCALARS = (type(None), bool, int, float, str)
EVERY_MODULES_ATTRIBUTES = frozenset(vars(nn.Module()))
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType)


class Missing:
    """The value of an attribute that does not exist."""


def _description(value: object) -> object:
    """It holds no module, and is equal for layers that are alike, so they share compiled code."""
    if isinstance(value, SCALARS + _FUNCTIONS):
        return value
    if isinstance(value, types.MethodType):
        return value.__func__
    if isinstance(value, functools.partial):
        return value.func, value.args, tuple(value.keywords.items())
    return type(value)


def look_up(root: object, path: tuple[str, ...]) -> Any:
    for name in path:
        # nn.Module finds a child only after the usual search has failed, which is slow.
        child = children(root).get(name) if isinstance(root, nn.Module) else None
        root = (
            child
            if child is not None and name not in root.__dict__
            else getattr(root, name, Missing)
        )
    return root


@dataclass(frozen=True)
class SeenAttribute:
    path: tuple[str, ...]  # Such as ("act_fn", "approximate").
    description: object

    @staticmethod
    def of(root: object, path: tuple[str, ...]) -> "SeenAttribute":
        return SeenAttribute(path, _description(look_up(root, path)))

    def require_unchanged(self, root: object) -> None:
        if _description(look_up(root, self.path)) != self.description:
            raise Unsupported(f"its {'.'.join(self.path)} has changed since solkern read it")
