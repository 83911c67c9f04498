"""Modules with packed weights."""

from typing import Any

from torch import Tensor, nn

from . import _ops
from ._block import BlockWeights, is_from_diffusers
from ._functions import Precision
from ._layers import require
from ._mlp import MlpPlan
from ._packing import PackedWeights


class _Packed(nn.Module):
    """Shares the layers of its source, under the same names, and keeps packed copies beside them.

    It packs at its first call, and again when a weight has changed or moved. torch does not record
    changes made through `.data`, or to inference tensors, so call `repack` after those.
    """

    def __init__(self, source: nn.Module, precision: Precision | None) -> None:
        super().__init__()
        self.training = source.training
        self._modules.update(source._modules)
        self.precision = precision
        self.repack()

    def repack(self) -> None:
        self._packed = PackedWeights()


class GatedMLP(_Packed):
    """down(activation(gate(x)) * up(x)), with packed weights."""

    _plan: MlpPlan

    @classmethod
    def from_module(cls, mlp: nn.Module, *, precision: Precision | None = None) -> "GatedMLP":
        """From a Llama-style MLP, with separate or joint gate and up weights."""
        module = cls(mlp, precision)
        module._plan = MlpPlan.of(mlp)
        return module

    def forward(self, x: Tensor) -> Tensor:
        options = (self._plan.activation, self.precision, self._packed.number)
        return _ops.gated_mlp(x, *self._plan.read(self), *options)


class TransformerBlock(_Packed):
    """Self attention, cross attention and a gated MLP, with packed weights."""

    # As in every block that it accepts.
    norm_type = "layer_norm"
    pos_embed = None
    only_cross_attention = False

    @classmethod
    def from_diffusers(
        cls, block: nn.Module, *, precision: Precision | None = None
    ) -> "TransformerBlock":
        """From a BasicTransformerBlock, whose arguments it then takes."""
        require(is_from_diffusers(block, "BasicTransformerBlock"), "it is no BasicTransformerBlock")
        BlockWeights(block)
        return cls(block, precision)

    def forward(self, hidden_states: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        packed = self._packed.number
        return BlockWeights(self).run(self.precision, packed, hidden_states, *arguments, **keywords)
