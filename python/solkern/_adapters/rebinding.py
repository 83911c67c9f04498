"""transformers' layers look their kernels up by name in their file. A copy of a layer's code that
finds others there changes one model, and leaves the file and every other model as they are."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

from .._layers import Unsupported

# Makes what a name is bound to in the copy, from what it is bound to in the file.
Replacement = Callable[[Any], object]

OWN_CLASSES = "; load the model with transformers' own classes, not with remote code"


def _plain_function(thing: Any, name: str) -> Any:
    """The `kernels` package turns a function into a module, whose forward holds the function."""
    cells = getattr(getattr(type(thing), "forward", None), "__closure__", None) or ()
    held = (cell.cell_contents for cell in cells)
    return next((inner for inner in held if getattr(inner, "__name__", None) == name), thing)


@functools.lru_cache(maxsize=1024)
def names_used_by(function: Callable[..., Any]) -> frozenset[str]:
    """The global names that it uses, itself or through other functions of its file."""
    names: set[str] = set()
    waiting = [function]
    while waiting:
        inner = inspect.unwrap(waiting.pop())
        if not isinstance(inner, types.FunctionType):
            continue
        scope = inner.__globals__
        for name in (scope.keys() & inner.__code__.co_names) - names:
            names.add(name)
            if getattr(scope[name], "__module__", None) == inner.__module__:
                waiting.append(_plain_function(scope[name], name))
    return frozenset(names)


class ReboundFunction:
    """A copy of a function, with its decorators and the helpers of its file that use the names."""

    def __init__(self, function: Callable[..., Any], names: Mapping[str, Replacement]) -> None:
        self._file = sys.modules.get(function.__module__)
        self._copied_functions: dict[str, object] = {}
        self.copy = self._rebind(function, names, ())
        if self.copy is None:
            remedy = "" if function.__module__.startswith("transformers.") else OWN_CLASSES
            raise Unsupported(f"its code does not call the functions that solkern knows{remedy}")

    def changed_name(self) -> str | None:
        """A function of the file that the copy uses, and that has since been replaced there."""
        for name, value in self._copied_functions.items():
            if getattr(self._file, name, None) is not value:
                return name
        return None

    def _rebind(
        self, function: Any, names: Mapping[str, Replacement], callers: tuple[object, ...]
    ) -> Any:
        """None if it uses none of the names."""
        if not isinstance(function, types.FunctionType) or function in callers:
            return None
        callers = (*callers, function)
        scope, cells = function.__globals__, function.__closure__ or ()
        if (inner := getattr(function, "__wrapped__", None)) is not None:
            holders = [cell.cell_contents is inner for cell in cells]
            if not any(holders) or (new_inner := self._rebind(inner, names, callers)) is None:
                return None
            cells = tuple(
                types.CellType(new_inner) if holds else cell
                for holds, cell in zip(holders, cells, strict=True)
            )
        else:
            used = {name: scope[name] for name in function.__code__.co_names if name in scope}
            found = {}
            for name, value in used.items():
                if name in names:
                    found[name] = names[name](_plain_function(value, name))
                elif getattr(value, "__module__", None) == function.__module__:
                    found[name] = self._rebind(_plain_function(value, name), names, callers)
            found = {name: value for name, value in found.items() if value is not None}
            if not found:
                return None
            if scope is not getattr(self._file, "__dict__", None):
                raise Unsupported("its class's forward has been replaced")
            self._copied_functions |= {
                name: value for name, value in used.items() if callable(value)
            }
            # With the file's name, torch.compile would look the kernels up in the file itself.
            scope = {name: value for name, value in scope.items() if name != "__name__"} | found
        # torch.compile keeps what it compiled on the code object, so the copy needs its own.
        copy = types.FunctionType(
            function.__code__.replace(), scope, function.__name__, function.__defaults__, cells
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy
