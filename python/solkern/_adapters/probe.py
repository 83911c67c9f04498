"""Tries an adapter on a stand-in for the layer, and compares the result with the layer's own.

The stand-in has the layer's code and sizes, but random float32 weights on the CPU, and projections
of low rank. So the probe is quick and sharp whatever the model's dtype and device, and it runs none
of the model's hooks.
"""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._attributes import EVERY_MODULES_ATTRIBUTES, SCALARS
from .._layers import Unsupported, is_projection, require
from .._torch_internals import children, own_tensors

_RANK = 8
_TOLERANCE = 1e-3
_LEFT_OUT = EVERY_MODULES_ATTRIBUTES | {"forward", "_old_forward", "_hf_hook", "_solkern_adapter"}

Draw = Callable[..., Tensor]  # From sizes to random numbers.
# Calls forward(layer, ...) a few times, and returns every result and state.
Trial = Callable[[Callable[..., Any], Any, Draw], Sequence[Tensor | None]]


class NotCallable(Unsupported):
    """The layer's own code does not take the trial's arguments."""


class View:
    """An object, but with some other attributes."""

    def __init__(self, viewed: object, **attributes: object) -> None:
        self.__dict__.update(attributes, viewed=viewed)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.viewed, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.viewed, name, value)


def _new_draw() -> Draw:
    """It leaves torch's own generator as it is."""
    generator = torch.Generator("cpu").manual_seed(0)
    return lambda *sizes: torch.randn(sizes, generator=generator, dtype=torch.float32)


def input_width(module: nn.Module) -> int:
    """Of the layer's first input projection, or else its convolution's channels."""
    named = module.named_children()
    layers: list[Any] = [layer for name, layer in named if name not in ("out_proj", "o_proj")]
    widths = [layer.in_features for layer in layers if is_projection(layer)]
    return [*widths, *(layer.in_channels for layer in layers if isinstance(layer, nn.Conv1d))][0]


class _LowRank(nn.Module):
    def __init__(self, projection: Any, draw: Draw) -> None:
        super().__init__()
        self.in_features, self.out_features = projection.in_features, projection.out_features
        self.first = draw(self.in_features, _RANK) / self.in_features**0.5
        self.second = draw(_RANK, self.out_features) / _RANK**0.5
        self.bias = None if getattr(projection, "bias", None) is None else draw(self.out_features)

    @functools.cached_property
    def weight(self) -> Tensor:
        return self.second.T @ self.first.T

    def forward(self, x: Tensor) -> Tensor:
        y = x @ self.first @ self.second
        return y if self.bias is None else y + self.bias


def _stand_in(module: nn.Module, draw: Draw) -> Any:
    if is_projection(module):
        return _LowRank(module, draw)
    copy = object.__new__(type(module))
    nn.Module.__init__(copy)
    attributes = {name: value for name, value in vars(module).items() if name not in _LEFT_OUT}
    for name, tensor in own_tensors(module).items():
        is_drawn = tensor is not None and tensor.is_floating_point()
        attributes[name] = 0.5 * draw(*tensor.shape) if is_drawn else tensor
    vars(copy).update(attributes, training=False)
    for name, child in children(module).items():
        children(copy)[name] = None if child is None else _stand_in(child, draw)
    return copy


def structure_of(module: nn.Module) -> object:
    """It is equal for the alike layers of a model, so that one probe serves them all."""
    return type(module), tuple(
        (name, is_projection(layer) or type(layer).forward, key, value)
        for name, layer in module.named_modules()
        for key, value in vars(layer).items()
        if isinstance(value, SCALARS) and key != "layer_idx" and not key.startswith("_")
    )


@contextlib.contextmanager
def _plainly() -> Iterator[None]:
    """Without transformers' warning that its slow code runs, which would soon be untrue."""
    logger = logging.getLogger("transformers")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with torch.no_grad(), torch.device("cpu"), torch.autocast("cpu", enabled=False):
            yield
    finally:
        logger.setLevel(level)


def _are_close(ours: Tensor | None, theirs: Tensor | None) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    return bool((ours - theirs).norm() <= _TOLERANCE * theirs.norm())  # NaN fails.


def require_same_result(
    module: nn.Module, trial: Trial, original: Callable[..., Any], ours: Callable[..., Any]
) -> None:
    with _plainly():
        try:
            layer = _stand_in(module, _new_draw())
            expected = trial(original, layer, _new_draw())
        except Exception as error:
            raise NotCallable(f"solkern cannot call it to check its result: {error}") from error
        try:
            actual = trial(ours, layer, _new_draw())
            is_same = len(actual) == len(expected) and all(map(_are_close, actual, expected))
        except Unsupported:
            raise
        except Exception as error:
            raise Unsupported(f"it does not run with solkern's kernel: {error}") from error
    require(is_same, "it computes something else: solkern's kernel differs on a small input")
