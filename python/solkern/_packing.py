"""A module's packed weights. An op can take only plain values, so it finds them by a number."""

import itertools
import weakref

from torch import Tensor

from . import _core

NOT_PACKED = 0


class PackedWeights:
    _numbers = itertools.count(NOT_PACKED + 1)
    _alive: "weakref.WeakValueDictionary[int, PackedWeights]" = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        self.number = next(self._numbers)
        self._alive[self.number] = self
        self._entries: dict[int, tuple[object, Tensor, _core.PackedWeight]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PackedWeights, ()  # A copy of the module packs its own.

    @classmethod
    def of(cls, number: int, weights: list[Tensor], precision: str | None) -> list[object]:
        """The weights as the kernel should get them."""
        owner = cls._alive.get(number) if number != NOT_PACKED else None
        if owner is None:
            return list(weights)
        return [owner._packed(i, weight, precision) for i, weight in enumerate(weights)]

    def _packed(self, index: int, weight: Tensor, precision: str | None) -> _core.PackedWeight:
        version = 0 if weight.is_inference() else weight._version
        key = (weight.data_ptr(), version, weight.dtype, weight.shape, weight.stride(), precision)
        entry = self._entries.get(index)
        if entry is None or entry[0] != key:
            # Holding the memory keeps any later weight from getting its address.
            entry = (key, weight.detach(), _core.pack_weight(weight, precision))
            self._entries[index] = entry
        return entry[2]
