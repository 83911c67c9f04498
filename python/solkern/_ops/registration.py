"""Registers an op with torch.library."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.nn import Parameter

from .._torch_internals import increment_version, keys_below_autograd, needs_dispatcher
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


def _define(schema: str, body: Callable[..., object]) -> Callable[..., Any]:
    name = _library.define(schema)
    op = getattr(torch.ops.solkern, name).default
    mutates = "!" in schema

    def with_autograd(keys: torch.DispatchKeySet, *arguments: object, **keywords: object) -> object:
        inputs = (*arguments, *keywords.values())
        if mutates and recorded_tensors(inputs):  # What it updates in place would carry no error.
            raise no_gradient_error(name)
        keys = keys_below_autograd(keys)
        return refusing_gradients(name, lambda: op.redispatch(keys, *arguments, **keywords), inputs)

    _library.impl(name, functools.partial(body, False), "CompositeExplicitAutograd")
    _library.impl(name, with_autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(op, functools.partial(body, True), lib=_library)
    return op


def _in_place_schema(schema: str, writes: tuple[str, ...]) -> str:
    inputs, results = schema.replace("(", "_in_place(", 1).rsplit(") ->", 1)
    written = "".join(f", Tensor({name}!)? {name}=None" for name in writes)
    return f"{inputs}{written}) ->{results}"


def register(
    schema: str, writes: tuple[str, ...] = ()
) -> Callable[[Callable[Concatenate[bool, Arguments], Result]], Callable[Arguments, Result]]:
    """Makes an op of `body(shapes_only, <the schema's arguments>)`, and returns a way to call it.

    The body allocates the outputs, and fills them unless `shapes_only` is set, as it is in tracing.
    `writes` names its last arguments: optional tensors of the caller's that it writes. A call that
    gives any goes to a second op, <name>_in_place, so that the first stays free of mutation.
    """

    def with_body(
        body: Callable[Concatenate[bool, Arguments], Result],
    ) -> Callable[Arguments, Result]:
        places = [list(inspect.signature(body).parameters).index(name) - 1 for name in writes]

        def in_dispatcher(shapes_only: bool, /, *arguments: Any, **keywords: Any) -> Any:
            """There an op must not return its own argument, so an empty tensor stands for that."""
            result: Any = body(shapes_only, *arguments, **keywords)
            given = (
                arguments[place] if place < len(arguments) else keywords.get(name)
                for name, place in zip(writes, places, strict=True)
            )
            written = [tensor for tensor in given if tensor is not None]
            if not shapes_only:
                increment_version(written)

            def unaliased(tensor: Tensor) -> Tensor:
                return tensor.new_empty(0) if any(tensor is one for one in written) else tensor

            return tuple(map(unaliased, result)) if isinstance(result, tuple) else unaliased(result)

        op = _define(schema, body)
        in_place = _define(_in_place_schema(schema, writes), in_dispatcher) if writes else op

        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            """The dispatcher takes longer than a small kernel, so it is used only if it matters."""
            written: list[Any] = []
            for name in writes:
                if keywords.get(name) is None:
                    keywords.pop(name, None)
                else:
                    written.append(keywords[name])
            given = (*arguments, *keywords.values()) if keywords else arguments
            if needs_dispatcher() or not _are_plain(given, torch.is_grad_enabled()):
                return (in_place if written else op)(*arguments, **keywords)
            result = body(False, *arguments, **keywords)
            if written:
                increment_version(written)
            return result

        return call

    return with_body
