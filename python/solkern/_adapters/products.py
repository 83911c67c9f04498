"""Gated MLPs and diffusers' block: the layers whose time goes to large matrix products."""

from typing import Any

import torch
from torch import Tensor, nn

from .._block import BlockInputs, BlockWeights, is_from_diffusers
from .._layers import require, require_kernel_inputs, require_unpatched
from .._mlp import MlpPlan
from .._ops import gated_mlp
from .._ops.pack_weight import NOT_PACKED
from .._ops.precision import precision_for
from .._report import Report
from .._torch_internals import CPU_HAS_AMX, children
from .adapter import Adapter

_LARGEST_RANK = 6


class _ProductAdapter(Adapter):
    def require_suitable(self, module: Any, like: Tensor) -> None:
        require(not like.is_cuda, "it is not shown to be faster than cuBLAS")
        super().require_suitable(module, like)
        require(
            like.dtype == torch.float32 or not CPU_HAS_AMX,
            "PyTorch has AMX for it, which is faster",
        )


def _is_faster(x: Tensor, weight: Tensor) -> bool:
    """With many tokens and small float32 weights, PyTorch too runs at the CPU's peak, and packing
    the weights costs more than fusing saves."""
    if x.dtype != torch.float32 or weight.numel() >= 2**21:
        return True
    if torch.compiler.is_exporting():  # Asking for the token count would fix its range.
        return True
    if x.numel() <= 64 * x.shape[-1]:
        return True
    # Compiled code cannot ask for the precision.
    return not torch.compiler.is_compiling() and precision_for(x, None) == "high"


class MlpAdapter(_ProductAdapter):
    kernel = "gated_mlp"

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        gates = ("gate_proj", "gate_up_proj", "input_linear")
        return any(gate in children(module) for gate in gates)

    def __init__(self, module: nn.Module, report: Report, name: str) -> None:
        self.plan = MlpPlan.of(module)
        super().__init__(module, report, name)

    def require_suitable_layer(self, module: Any) -> None:
        self.plan.read(module)
        super().require_suitable_layer(module)

    def forward(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Tensor:
        require(len(arguments) + len(keywords) == 1, "it has more arguments")
        require(1 <= states.ndim <= _LARGEST_RANK, "its input has too many axes, or none")
        for seen in self.plan.other_attributes:
            seen.require_unchanged(module)
        weights, biases = self.plan.read(module)
        require_kernel_inputs([states, *weights, *biases])
        require(_is_faster(states, weights[0]), "solkern is no faster than PyTorch at this size")
        return gated_mlp.op(
            x=states,
            weights=weights,
            biases=biases,
            activation=self.plan.activation,
            precision=None,
            packed=NOT_PACKED,
        )


class BlockAdapter(_ProductAdapter):
    kernel = "transformer_block"
    is_looked_up_by_class = True  # By diffusers' caches and its skipping of layers.

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        return is_from_diffusers(module, "BasicTransformerBlock")

    def __init__(self, module: Any, report: Report, name: str) -> None:
        require_unpatched(module, "forward")
        super().__init__(module, report, name)

    def require_suitable_layer(self, module: Any) -> None:
        BlockWeights(module)
        require(module.attn2.is_cross_attention, "its second attention is self attention too")
        super().require_suitable_layer(module)

    def forward(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Tensor:
        inputs, block = BlockInputs(*arguments, **keywords), BlockWeights(module)
        require_kernel_inputs([inputs.x, inputs.context, inputs.mask, inputs.context_mask])
        require_kernel_inputs([*block.weights, *block.biases, *block.norms])
        return block.run(inputs, None, NOT_PACKED)
