"""The ops have no derivatives. Asking for one must be an error, never a silent zero."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._torch_internals import is_in_forward_ad, is_in_func_transform

Result = TypeVar("Result")


def no_gradient_error(name: str) -> RuntimeError:
    return RuntimeError(
        f"solkern's {name} is for inference, and has no gradient. "
        "Run it under torch.no_grad() or torch.inference_mode()."
    )


class _RefusesBackward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, name: str, run: Callable[[], Any], *inputs: Tensor) -> Any:
        context.op_name = name
        return run()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> None:
        raise no_gradient_error(context.op_name)


def _tensors_in(arguments: Iterable[object]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, list):
            yield from _tensors_in(argument)
        elif isinstance(argument, Tensor):
            yield argument


def recorded_tensors(arguments: Iterable[object]) -> list[Tensor]:
    """The tensors among these, or in lists among these, that autograd is recording."""
    if not torch.is_grad_enabled():
        return []
    return [tensor for tensor in _tensors_in(arguments) if tensor.requires_grad]


def refusing_gradients(name: str, run: Callable[[], Result], inputs: tuple[object, ...]) -> Result:
    """run(), with an error in place of any derivative with respect to `inputs`."""
    if is_in_forward_ad() and any(unpack_dual(t).tangent is not None for t in _tensors_in(inputs)):
        raise RuntimeError(f"solkern's {name} is for inference, and has no forward derivative.")
    recorded = recorded_tensors(inputs)
    if not recorded:
        return run()
    if is_in_func_transform():  # Such as torch.func.grad, which always asks for the gradient.
        raise no_gradient_error(name)
    return _RefusesBackward.apply(name, run, *recorded)
