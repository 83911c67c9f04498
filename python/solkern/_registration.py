"""Registers an op with torch.library."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import Parameter

Result = TypeVar("Result")

_SCALARS = frozenset((type(None), bool, int, float, str))
_library = torch.library.Library("solkern", "DEF")


def _no_gradient(name: str) -> RuntimeError:
    return RuntimeError(
        f"solkern's {name} is for inference, and has no gradient. "
        "Run it under torch.no_grad() or torch.inference_mode()."
    )


class _RefusesGradients(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, name: str, run: Callable[[], Any], *inputs: Tensor) -> Any:
        context.op_name = name
        return run()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> None:
        raise _no_gradient(context.op_name)


def needing_gradients(arguments: Iterable[Any]) -> list[Tensor]:
    """The tensors among these, or in lists among these, that autograd is recording."""
    if not torch.is_grad_enabled():
        return []
    found = []
    for argument in arguments:
        if isinstance(argument, list):
            found += needing_gradients(argument)
        elif getattr(argument, "requires_grad", False):
            found.append(argument)
    return found


def refusing_gradients(name: str, run: Callable[[], Result], inputs: Iterable[object]) -> Result:
    """run(), with results that raise an error if a gradient is ever asked of them."""
    recorded = needing_gradients(inputs)
    return _RefusesGradients.apply(name, run, *recorded) if recorded else run()


def _are_plain(arguments: Iterable[Any], records: bool) -> bool:
    for argument in arguments:
        kind = type(argument)
        if kind is Tensor or kind is Parameter:
            if argument.is_meta or argument.is_neg() or (records and argument.requires_grad):
                return False
        elif kind not in _SCALARS and (kind is not list or not _are_plain(argument, records)):
            return False
    return True


def _is_watched() -> bool:
    """Whether anything traces, transforms or profiles the ops that run."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
        or torch.autograd._profiler_enabled()
    )


def register(
    schema: str, make_outputs: Callable[..., Any]
) -> Callable[[Callable[..., None]], Callable[..., Any]]:
    """Makes an op of kernel(outputs, *arguments), which fills make_outputs(*arguments)."""
    name = _library.define(schema)
    op = getattr(torch.ops.solkern, name).default
    mutates = "!" in schema

    def with_autograd(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        if recorded := needing_gradients(arguments):
            if mutates:  # What it updates in place would carry no error.
                raise _no_gradient(name)
            return _RefusesGradients.apply(name, lambda: op(*arguments), *recorded)
        return op.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    def with_kernel(kernel: Callable[..., None]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            outputs = make_outputs(*arguments)
            kernel(outputs, *arguments)
            return outputs

        def call(*arguments: Any) -> Any:
            """The dispatcher takes longer than a small kernel, so it is used only if it matters."""
            if _is_watched() or not _are_plain(arguments, torch.is_grad_enabled()):
                return op(*arguments)
            return run(*arguments)

        _library.impl(name, run, "CompositeExplicitAutograd")
        _library.impl(name, with_autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(op, make_outputs, lib=_library)
        return call

    return with_kernel
