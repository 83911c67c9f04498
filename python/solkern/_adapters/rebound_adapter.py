import inspect
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .._layers import Unsupported, defining_module, require
from .._report import Report
from .adapter import Adapter
from .probe import Trial, require_same_result, structure_of
from .rebinding import ReboundFunction, Replacement, names_used_by


class _LateRefusal(threading.local):
    reason: str | None = None


@dataclass
class _Code:
    """What alike layers share."""

    rebound: ReboundFunction
    step: ReboundFunction
    # For each structure that has passed the probe, what the probe found.
    probed: dict[object, Any] = field(default_factory=dict)


_late_refusal = _LateRefusal()
_codes: dict[tuple[type, Callable[..., Any]], _Code] = {}


def note_late_refusal(reason: str) -> None:
    if not torch.compiler.is_compiling():
        _late_refusal.reason = reason


def with_fallback(
    ours: Callable[..., object], original: Callable[..., object], is_reported: bool = True
) -> Callable[..., object]:
    """Halfway through a layer its cache has changed, so it is too late to run the original layer.
    If `ours` raises ValueError, the original of just that function runs."""

    def either(*arguments: object, **keywords: object) -> object:
        try:
            return ours(*arguments, **keywords)
        except ValueError as reason:
            if is_reported:
                note_late_refusal(str(reason))
        return original(*arguments, **keywords)

    return either


def in_place_of(ours: Callable[..., object], is_reported: bool = True) -> Replacement:
    def replace(original: Callable[..., object]) -> object:
        require(defining_module(original).startswith("transformers."), "its kernel is patched")
        unknown = inspect.signature(original).parameters.keys() - {"kwargs"}
        unknown -= inspect.signature(ours).parameters.keys()
        require(not unknown, "this version of transformers gives its kernel unknown arguments")
        return with_fallback(ours, original, is_reported)

    return replace


def calls_any(module: nn.Module, names: Mapping[str, Replacement]) -> bool:
    return not names_used_by(type(module).forward).isdisjoint(names)


class ReboundAdapter(Adapter):
    """Runs the layer's own code, with some names of its file bound to solkern's."""

    names: ClassVar[Mapping[str, Replacement]]
    step_names: ClassVar[Mapping[str, Replacement]] = {}  # More, for a step in place.
    refusal = Unsupported  # A ValueError of the layer's own code is the caller's to see.

    def __init__(self, module: nn.Module, report: Report, name: str) -> None:
        super().__init__(module, report, name)
        forward = type(module).forward
        key = (type(self), forward)
        if key not in _codes or _codes[key].rebound.changed_name():
            _codes[key] = _Code(
                ReboundFunction(forward, self.names),
                ReboundFunction(forward, {**self.names, **self.step_names}),
            )
        self._code = _codes[key]
        structure = structure_of(module)
        if structure not in self._code.probed:
            self._code.probed[structure] = self.probe(module)
        self.findings = self._code.probed[structure]

    def probe(self, module: nn.Module) -> Any:
        """Passes trials to `require_passes`. What it returns becomes `findings`."""
        raise NotImplementedError

    def require_passes(self, module: nn.Module, trial: Trial, must_use_kernel: bool = True) -> None:
        def ours(layer: Any, states: Tensor, **keywords: Any) -> object:
            result = self.forward(layer, states, (states,), keywords)
            if must_use_kernel and (reason := self.late_refusal()):
                raise Unsupported(reason)
            return result

        require_same_result(module, trial, self._original, ours)

    def require_suitable(self, module: Any, like: Tensor) -> None:
        super().require_suitable(module, like)
        # The `kernels` package keeps here what it runs in place of the functions of the file.
        for function in module.__dict__.get("_kernel_funcs", {}).values():
            require("forward" not in function.__dict__, "it has been kernelized")

    def run(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        """The call, outside compiled code."""
        return self._code.rebound.copy(module, *arguments, **keywords)

    def forward(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        code = self._code
        if name := code.rebound.changed_name():
            raise Unsupported(f"transformers' {name} has changed since solkern read it")
        if torch.compiler.is_compiling():
            return code.rebound.copy(module, *arguments, **keywords)
        _late_refusal.reason = None
        return self.run(module, states, arguments, keywords)

    def late_refusal(self) -> str | None:
        return _late_refusal.reason
