import threading
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._layers import Unsupported, require
from .._report import Report
from .adapter import Adapter
from .rebinding import ReboundFunction, Replacement


class _LateRefusal(threading.local):
    reason: str | None = None


_late_refusal = _LateRefusal()
_rebound_forwards: dict[Callable[..., Any], ReboundFunction] = {}  # Alike layers share one.


def with_fallback(
    ours: Callable[..., object], original: Callable[..., object]
) -> Callable[..., object]:
    """Halfway through a layer its cache has changed, so it is too late to run the original layer.
    If `ours` raises ValueError, the original of just that function runs."""

    def either(*arguments: object, **keywords: object) -> object:
        try:
            return ours(*arguments, **keywords)
        except ValueError as reason:
            if not torch.compiler.is_compiling():
                _late_refusal.reason = str(reason)
        return original(*arguments, **keywords)

    return either


class ReboundAdapter(Adapter):
    """Runs the layer's own code, with some names of its file bound to solkern's."""

    names: ClassVar[Mapping[str, Replacement]]
    refusal = Unsupported  # A ValueError of the layer's own code is the caller's to see.

    def __init__(self, module: nn.Module, report: Report, name: str) -> None:
        super().__init__(module, report, name)
        forward = type(module).forward
        if forward not in _rebound_forwards or _rebound_forwards[forward].changed_name():
            _rebound_forwards[forward] = ReboundFunction(forward, self.names)
        self._rebound = _rebound_forwards[forward]

    def require_suitable(self, module: Any, like: Tensor) -> None:
        super().require_suitable(module, like)
        # The `kernels` package keeps here what it runs in place of the functions of the file.
        for function in module.__dict__.get("_kernel_funcs", {}).values():
            require("forward" not in function.__dict__, "it has been kernelized")

    def forward(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        if name := self._rebound.changed_name():
            raise Unsupported(f"transformers' {name} has changed since solkern read it")
        if not torch.compiler.is_compiling():
            _late_refusal.reason = None
        return self._rebound.copy(module, *arguments, **keywords)

    def late_refusal(self) -> str | None:
        return _late_refusal.reason
