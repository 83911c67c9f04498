"""Modules with packed weights."""

from typing import Any

from torch import Tensor, nn

from ._block import BlockInputs, BlockWeights, is_from_diffusers
from ._layers import require
from ._mlp import MlpPlan
from ._ops import gated_mlp
from ._ops.pack_weight import PackedWeights
from ._ops.precision import Precision
from ._torch_internals import children


class _Packed(nn.Module):
    """Shares the layers of its source, under the same names, and keeps packed copies beside them.

    It packs at its first call, and again when a weight has changed or moved or an optimizer has
    stepped. torch does not record other changes made through `.data`, or to inference tensors, so
    call `repack` after those.
    """

    def __init__(self, source: nn.Module, precision: Precision | None) -> None:
        super().__init__()
        self.training = source.training
        children(self).update(children(source))
        self.precision = precision
        self._packed = PackedWeights()

    def repack(self) -> None:
        """Makes the next call pack the weights again."""
        self._packed.forget()


class GatedMLP(_Packed):
    """down(activation(gate(x)) * up(x)), with packed weights."""

    _plan: MlpPlan

    @classmethod
    def from_module(cls, mlp: nn.Module, *, precision: Precision | None = None) -> "GatedMLP":
        """From a Llama-style MLP, with separate or joint gate and up weights."""
        module = cls(mlp, precision)
        module._plan = MlpPlan.of(mlp)
        module._plan.read(module)
        return module

    def forward(self, x: Tensor) -> Tensor:
        weights, biases = self._plan.read(self)
        return gated_mlp.op(
            x=x,
            weights=weights,
            biases=biases,
            activation=self._plan.activation.name,
            precision=self.precision,
            packed=self._packed.number,
        )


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

    def forward(
        self,
        hidden_states: Tensor,
        attention_mask: Tensor | None = None,
        encoder_hidden_states: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        timestep: Tensor | None = None,
        cross_attention_kwargs: dict[str, Any] | None = None,
        class_labels: Tensor | None = None,
        added_cond_kwargs: dict[str, Tensor] | None = None,
    ) -> Tensor:
        inputs = BlockInputs(
            hidden_states,
            attention_mask,
            encoder_hidden_states,
            encoder_attention_mask,
            cross_attention_kwargs=cross_attention_kwargs,
        )
        return BlockWeights(self).run(inputs, self.precision, self._packed.number)
