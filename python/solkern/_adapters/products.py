"""Gated MLPs and diffusers' block: the layers whose time goes to large matrix products."""

from typing import Any

import torch
from torch import Tensor, nn

from .._block import BlockInputs, BlockWeights, require_basic_block
from .._layers import Unsupported, require, require_kernel_inputs
from .._mlp import MlpPlan, looks_like_gated_mlp
from .._ops import gated_mlp
from .._ops.pack_weight import NOT_PACKED
from .._ops.precision import precision_for
from .._report import Report
from .._torch_internals import CPU_HAS_AMX, children
from .adapter import Adapter

_LARGEST_RANK = 6
# On AMD's CPUs (sse4a) from Zen 5 (avx_vnni) on, MKL takes about twice as long as solkern.
_CPU: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
_MKL_IS_SLOW = torch.backends.mkl.is_available() and all(map(_CPU.get, ("sse4a", "avx_vnni")))
_FEWEST_FLOAT32_WEIGHTS = 2**18 if _MKL_IS_SLOW else 2**21


class ProductAdapter(Adapter):
    def require_suitable(self, module: Any, like: Tensor) -> None:
        if like.is_cuda:
            raise Unsupported("it is not shown to be faster than cuBLAS")
        super().require_suitable(module, like)
        if CPU_HAS_AMX and like.dtype != torch.float32:
            raise Unsupported("PyTorch has AMX for it, which is faster")


def require_faster(x: Tensor, weight: Tensor) -> None:
    """With many tokens and small float32 weights, PyTorch too runs at the CPU's peak, and packing
    the weights costs more than fusing saves."""
    if not 1 <= x.ndim <= _LARGEST_RANK:
        raise Unsupported("its input has too many axes, or none")
    if x.dtype != torch.float32 or weight.numel() >= _FEWEST_FLOAT32_WEIGHTS:
        return
    if torch.compiler.is_exporting():  # Asking for the token count would fix its range.
        return
    # Compiled code cannot ask for the precision.
    if x.numel() > 64 * x.shape[-1] and (
        torch.compiler.is_compiling() or precision_for(x, None) != "high"
    ):
        raise Unsupported("solkern is no faster than PyTorch at this size")


class MlpAdapter(ProductAdapter):
    kernel = "gated_mlp"

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        return looks_like_gated_mlp(module)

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
        for seen in self.plan.other_attributes:
            seen.require_unchanged(module)
        weights, biases = self.plan.read(module)
        require_kernel_inputs([states, *weights, *biases])
        require_faster(states, weights[0])
        return gated_mlp.op(states, weights, biases, self.plan.activation.name, None, NOT_PACKED)


class BlockAdapter(ProductAdapter):
    kernel = "transformer_block"
    is_looked_up_by_class = True  # By diffusers' caches and its skipping of layers.

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        parts = children(module)
        return "ff" in parts and ("attn1" in parts or "attn" in parts)

    def __init__(self, module: Any, report: Report, name: str) -> None:
        require_basic_block(module)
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
