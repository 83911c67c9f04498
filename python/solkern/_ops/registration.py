"""Registers an op with torch.library."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.nn import Parameter

from .._torch_internals import keys_below_autograd, needs_dispatcher
from .gradients import no_gradient_error, recorded_tensors, refusing_gradients

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SCALARS = frozenset((type(None), bool, int, float, str))
_library = torch.library.Library("solkern", "DEF")


def _are_plain(arguments: Iterable[Any], records: bool) -> bool:
    for argument in arguments:
        kind = type(argument)
        if kind is Tensor or kind is Parameter:
            if argument.is_meta or argument.is_neg() or (records and argument.requires_grad):
                return False
        elif kind not in _SCALARS and (kind is not list or not _are_plain(argument, records)):
            return False
    return True


def register(
    schema: str,
) -> Callable[[Callable[Concatenate[bool, Arguments], Result]], Callable[Arguments, Result]]:
    """Makes an op of `body(shapes_only, <the schema's arguments>)`, and returns a way to call it.

    The body allocates the outputs, and fills them unless `shapes_only` is set, as it is in tracing.
    """
    name = _library.define(schema)
    op = getattr(torch.ops.solkern, name).default
    mutates = "!" in schema

    def with_autograd(keys: torch.DispatchKeySet, *arguments: object, **keywords: object) -> object:
        inputs = (*arguments, *keywords.values())
        if mutates and recorded_tensors(inputs):  # What it updates in place would carry no error.
            raise no_gradient_error(name)
        keys = keys_below_autograd(keys)
        return refusing_gradients(name, lambda: op.redispatch(keys, *arguments, **keywords), inputs)

    def with_body(
        body: Callable[Concatenate[bool, Arguments], Result],
    ) -> Callable[Arguments, Result]:
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            """The dispatcher takes longer than a small kernel, so it is used only if it matters."""
            if needs_dispatcher() or not _are_plain(
                (*arguments, *keywords.values()), torch.is_grad_enabled()
            ):
                return op(*arguments, **keywords)
            return body(False, *arguments, **keywords)

        _library.impl(name, functools.partial(body, False), "CompositeExplicitAutograd")
        _library.impl(name, with_autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(op, functools.partial(body, True), lib=_library)
        return call

    return with_body
