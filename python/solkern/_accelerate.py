"""Switches one model's layers to solkern's kernels, and back."""

import re
from collections import Counter
from dataclasses import dataclass, field

from torch import nn

from ._adapters import ADAPTERS, Adapter
from ._layers import Unsupported, require


@dataclass
class Report:
    """What `accelerate` did, by the modules' names. A module with no kernel is in neither."""

    replaced: dict[str, str] = field(default_factory=dict)  # The kernel that each now uses.
    left: dict[str, str] = field(default_factory=dict)  # Why each was left as it was.

    def __str__(self) -> str:
        lines = []
        for verb, modules in (("replaced", self.replaced), ("left", self.left)):
            alike = Counter(
                (re.sub(r"\b\d+\b", "*", name) or "the model", text)
                for name, text in modules.items()
            )
            lines += [f"{verb} {count} × {name}: {text}" for (name, text), count in alike.items()]
        return "\n".join(lines) or "solkern has no kernel for any layer of this model"


def _modules_of(model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"the model must be a torch.nn.Module, got {type(model).__name__}; "
            "of a pipeline, pass its model, unet or transformer"
        )
    return list(model.named_modules())


def accelerate(model: nn.Module) -> Report:
    """Makes this model's layers use solkern, in place, wherever that is exact and faster.

    Only the layers' `forward` is replaced, and the weights are read where they are at every call.
    A call that solkern does not suit, such as one that records gradients, takes the original path.
    """
    report = Report()
    for name, module in _modules_of(model):
        kind = next((adapter for adapter in ADAPTERS if adapter.is_for(module)), None)
        if kind is None:
            continue
        try:
            forward = module.__dict__.get("forward")
            require(
                forward is None or isinstance(forward, Adapter), "its forward is already replaced"
            )
            require(not module.training, "it is in training mode; call model.eval() first")
            adapter = kind(module)
            adapter.require_suitable_weights()
        except Unsupported as reason:
            report.left[name] = str(reason)
        else:
            module.forward = adapter
            report.replaced[name] = kind.kernel
    return report


def restore(model: nn.Module) -> None:
    """Undoes `accelerate`."""
    for _, module in _modules_of(model):
        if isinstance(module.__dict__.get("forward"), Adapter):
            del module.forward
