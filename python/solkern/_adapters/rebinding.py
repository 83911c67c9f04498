"""transformers' layers look their kernels up by name in their file. A copy of a layer's code that
finds others there changes one model, and leaves the file and every other model as they are."""

import types
from collections.abc import Callable, Mapping
from typing import Any


def rebound(function: Any, names: Mapping[str, object]) -> Callable[..., Any] | None:
    """A copy of the function, with its decorators and the helpers of its file that use `names`.

    None if it does not use them.
    """
    return _rebind(function, names, ())


def _plain_function(thing: Any, name: str) -> Any:
    """The `kernels` package turns a function into a module, whose forward holds the function."""
    cells = getattr(getattr(type(thing), "forward", None), "__closure__", None) or ()
    held = (cell.cell_contents for cell in cells)
    return next((inner for inner in held if getattr(inner, "__name__", None) == name), thing)


def _rebind(function: Any, names: Mapping[str, object], callers: tuple[object, ...]) -> Any:
    if not isinstance(function, types.FunctionType) or function in callers:
        return None
    callers = (*callers, function)
    scope, cells = function.__globals__, function.__closure__ or ()
    if (inner := getattr(function, "__wrapped__", None)) is not None:
        holders = [cell.cell_contents is inner for cell in cells]
        if not any(holders) or (new_inner := _rebind(inner, names, callers)) is None:
            return None
        cells = tuple(
            types.CellType(new_inner) if holds else cell
            for holds, cell in zip(holders, cells, strict=True)
        )
    else:
        found = {}
        for name in function.__code__.co_names:
            if name in names:
                found[name] = names[name]
            elif getattr(scope.get(name), "__module__", None) == function.__module__:
                found[name] = _rebind(_plain_function(scope[name], name), names, callers)
        found = {name: value for name, value in found.items() if value is not None}
        if not found:
            return None
        # With the file's name, torch.compile would look the kernels up in the file itself.
        scope = {name: value for name, value in scope.items() if name != "__name__"} | found
    copy = types.FunctionType(
        function.__code__, scope, function.__name__, function.__defaults__, cells
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
