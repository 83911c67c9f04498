"""Puts an adapter in charge of one module's forward.

The module gets a subclass of its own class. A `forward` set on the instance would have to hold the
module: the cycle would keep the weights alive, and DataParallel's replicas would run the original.
"""

import contextlib
import functools
from typing import Any

from torch import nn

from .._layers import Unsupported, plain_class, require
from .._report import Report
from .adapter import Adapter

_set_class = vars(object)["__class__"].__set__
_subclasses: dict[tuple[type, type], type[nn.Module]] = {}


class _PlainClass:
    """Keeps `module.__class__` as it was."""

    def __init__(self, plain: type[nn.Module]) -> None:
        self.plain = plain

    def __get__(self, module: nn.Module | None, owner: type) -> type[nn.Module]:
        return self.plain

    def __set__(self, module: nn.Module, new: type) -> None:
        uninstall(module)
        _set_class(module, new)


class _EqualToPlain(type):
    """The type of a subclass that compares and hashes as its plain class."""

    def __eq__(cls, other: object) -> bool:
        return isinstance(other, type) and plain_class(cls) is plain_class(other)

    def __hash__(cls) -> int:
        return type.__hash__(plain_class(cls))


def _blank(plain: type[nn.Module], kind: type[Adapter]) -> nn.Module:
    return object.__new__(_subclass_of(plain, kind))


def _subclass_of(plain: type[nn.Module], kind: type[Adapter]) -> type[nn.Module]:
    if (plain, kind) not in _subclasses:
        _subclasses[plain, kind] = _make_subclass(plain, kind)
    return _subclasses[plain, kind]


def _make_subclass(plain: type[nn.Module], kind: type[Adapter]) -> type[nn.Module]:
    def forward(self: nn.Module, *arguments: object, **keywords: object) -> object:
        adapter = self.__dict__.get("_solkern_adapter")
        if adapter is None:  # Someone kept the bound method, and the model has been restored.
            return plain.forward(self, *arguments, **keywords)
        return adapter.call(self, super(subclass, self).forward, arguments, keywords)

    # torch.compile limits how often one code object is compiled, so each class has its own.
    forward.__code__ = forward.__code__.replace()

    def reduce(self: nn.Module, protocol: int) -> tuple[object, ...]:
        state = dict(self.__getstate__())
        state.pop("_solkern_adapter", None)
        if type(self) is not subclass:  # Another library has subclassed it again.
            return object.__new__, (type(self),), state
        return _blank, (plain, kind), state

    def set_state(self: nn.Module, state: dict[str, Any]) -> None:
        """A copy, or a module that is unpickled, gets an adapter that has read its own layers."""
        plain.__setstate__(self, state)
        if type(self) is not subclass:
            return
        _set_class(self, plain)
        with contextlib.suppress(Unsupported, AttributeError):
            install(self, kind(self, Report(), ""))

    def for_torchscript(self: nn.Module) -> nn.Module:
        uninstall(self)
        return self

    members: dict[str, object] = {
        "_solkern_plain_class": plain,
        "__module__": plain.__module__,
        "__qualname__": plain.__qualname__,
        "__doc__": plain.__doc__,
        "__reduce_ex__": reduce,
        "__setstate__": set_state,
        "__prepare_scriptable__": for_torchscript,
        "forward": functools.wraps(plain.forward)(forward),
        "_solkern_forward": forward,  # By which a later patch of this class shows.
    }
    if kind.is_looked_up_by_class:
        members["__class__"] = _PlainClass(plain)
    metaclass = _EqualToPlain if kind.is_looked_up_by_type else type
    subclass: Any = metaclass(plain.__name__, (plain,), members)
    return subclass


def install(module: nn.Module, adapter: Adapter) -> None:
    plain = type(module)
    own_copying = ("__reduce__", "__reduce_ex__", "__copy__", "__deepcopy__")
    require(
        all(getattr(plain, name, None) is getattr(object, name, None) for name in own_copying),
        "its class has its own way to be copied",
    )
    _set_class(module, _subclass_of(plain, type(adapter)))
    vars(module)["_solkern_adapter"] = adapter


def uninstall(module: nn.Module) -> None:
    vars(module).pop("_solkern_adapter", None)
    if (plain := plain_class(type(module))) is not type(module):
        _set_class(module, plain)
