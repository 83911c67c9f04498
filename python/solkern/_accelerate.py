"""Switches one model's layers to solkern's kernels, and back."""

import contextlib

from torch import nn

from ._adapters import ADAPTERS, install, uninstall
from ._adapters.adapter import Adapter
from ._layers import Unsupported, require
from ._report import Report


def _modules_of(model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"the model must be a torch.nn.Module, got {type(model).__name__}; "
            "of a pipeline, pass its model, unet or transformer"
        )
    return list(model.named_modules())


def _adapter_for(module: nn.Module) -> type[Adapter] | None:
    for adapter in ADAPTERS:
        # A module too odd to be inspected, such as a scripted one, is not that kind of layer.
        with contextlib.suppress(Exception):
            if adapter.is_for(module):
                return adapter
    return None


def accelerate(model: nn.Module) -> Report:
    """Makes this model's layers use solkern, in place, wherever that is exact and faster.

    Only the layers' `forward` is replaced, and the weights are read where they are at every call.
    A call that solkern does not suit, such as one that records gradients, takes the original path,
    and the report counts it.
    """
    report = Report()
    for name, module in _modules_of(model):
        uninstall(module)
        kind = _adapter_for(module)
        if kind is None:
            continue
        try:
            require("forward" not in vars(module), "its forward is already replaced")
            require(not module.training, "it is in training mode; call model.eval() first")
            adapter = kind(module, report, name)
            adapter.require_suitable_layer(module)
            install(module, adapter)
        except Unsupported as reason:
            report.left[name] = str(reason)
        except AttributeError as error:
            report.left[name] = f"it is not built as solkern expects: {error}"
        else:
            report.replaced[name] = adapter.kernel
            report.kernel_calls[name] = 0
    return report


def restore(model: nn.Module) -> None:
    """Undoes `accelerate`."""
    for _, module in _modules_of(model):
        uninstall(module)
