"""A module's packed weights. An op can take only plain values, so it finds them by a number."""

import functools
import itertools
import weakref
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import _core, _runtime
from .._torch_internals import version_counter

NOT_PACKED = 0


class _OptimizerSteps:
    """Fused optimizers, and those that write through `.data`, leave version counters as they are.
    So any optimizer's step counts as a change of every weight."""

    def __init__(self) -> None:
        self.count = 0
        register_optimizer_step_post_hook(self._after_step)

    def _after_step(self, optimizer: object, arguments: object, keywords: object) -> None:
        if not torch.compiler.is_compiling():  # A compiled step does advance the counters.
            self.count += 1


_optimizer_steps = functools.cache(_OptimizerSteps)  # Only programs that pack get the hook.


@dataclass
class _Entry:
    key: object  # It differs once the weight has changed or moved.
    source: Tensor  # Holding the memory keeps any later weight from getting its address.
    packed: _core.PackedWeight


class PackedWeights:
    _numbers = itertools.count(NOT_PACKED + 1)
    _alive: "weakref.WeakValueDictionary[int, PackedWeights]" = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        self.number = next(self._numbers)
        self._alive[self.number] = self
        self._entries: dict[int, _Entry] = {}
        self._captured: set[_core.PackedWeight] = set()  # CUDA graphs go on reading these.

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PackedWeights, ()  # A copy of the module packs its own.

    def forget(self) -> None:
        self._entries = {}

    @classmethod
    def find(cls, number: int) -> "PackedWeights | None":
        return None if number == NOT_PACKED else cls._alive.get(number)

    def packed(self, index: int, weight: Tensor, precision: str | None) -> _core.PackedWeight:
        changes = (version_counter(weight), _optimizer_steps().count)
        key = (weight.data_ptr(), changes, weight.dtype, weight.shape, weight.stride(), precision)
        entry = self._entries.get(index)
        is_capturing = _runtime.is_capturing(weight)
        if entry is None or entry.key != key:
            if is_capturing:
                raise RuntimeError(
                    "solkern cannot pack weights while a CUDA graph is being captured: call the "
                    "module once before the capture, and again after its weights have changed"
                )
            packed = _core.pack_weight(weight=weight, precision=precision)
            entry = self._entries[index] = _Entry(key, weight.detach(), packed)
        if is_capturing:
            self._captured.add(entry.packed)
        return entry.packed


def linear_layers(
    weights: list[Tensor], biases: list[Tensor | None], packed: int, precision: str | None
) -> list[_core.Linear]:
    """The layers as a kernel takes them, with the packed weights that have the number `packed`."""
    owner = PackedWeights.find(packed)
    return [
        _core.Linear(weight if owner is None else owner.packed(index, weight, precision), bias)
        for index, (weight, bias) in enumerate(zip(weights, biases, strict=True))
    ]
