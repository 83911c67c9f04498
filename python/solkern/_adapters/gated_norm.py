"""Runs a layer's gated norm on a few rows at a time.

The norm makes ten passes, each to a new float32 tensor. For a whole prompt those are fresh pages,
which cost more than the recurrence does. A block's tensors stay in the cache, and are reused.
"""

import functools
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from .._layers import is_plain
from .._torch_internals import children, has_forward_hooks
from .probe import View

BLOCK_ELEMENTS = 2**17


def _in_blocks(norm: Any, elements: int, x: Tensor, gate: Tensor) -> Tensor:
    if not (is_plain(x) and is_plain(gate)) or x.shape != gate.shape or x.numel() <= elements:
        return norm(x, gate)
    rows, gates = x.flatten(0, -2), gate.flatten(0, -2)
    count = max(elements // rows.shape[1], 1)
    first = norm(rows[:count], gates[:count])
    output = first.new_empty(rows.shape)
    output[:count] = first
    for start in range(count, len(rows), count):
        block = slice(start, start + count)
        output[block] = norm(rows[block], gates[block])
    return output.view(x.shape)


class GatedNorms:
    """A layer's, as its probe saw them."""

    def __init__(self, module: nn.Module) -> None:
        self._forwards = {
            name: type(child).forward
            for name, child in module.named_children()
            if list(inspect.signature(type(child).forward).parameters)[2:] == ["gate"]
        }

    def in_blocks(self, module: nn.Module, elements: int) -> Any:
        """The layer, with those of its norms in blocks that nothing watches or has changed."""
        if torch.is_grad_enabled():
            return module
        norms = {}
        for name, forward in self._forwards.items():
            norm: Any = children(module).get(name)
            is_same = getattr(type(norm), "forward", None) is forward
            if is_same and "forward" not in vars(norm) and not has_forward_hooks(norm):
                norms[name] = functools.partial(_in_blocks, norm, elements)
        return View(module, **norms) if norms else module
