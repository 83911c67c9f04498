"""Gated MLPs and diffusers' block: the layers whose time goes to large products."""

from typing import Any

import torch
from torch import Tensor, nn

from .. import _ops
from .._block import BlockWeights, is_from_diffusers
from .._layers import require
from .._mlp import MlpPlan
from .._packing import NOT_PACKED
from .adapter import Adapter

_HAS_MATRIX_UNIT = torch.cpu._is_amx_tile_supported()


class _ProductAdapter(Adapter):
    def require_suitable(self, like: Tensor) -> None:
        super().require_suitable(like)
        require(like.is_cpu, "it is not shown to be faster than cuBLAS")
        require(
            like.dtype == torch.float32 or not _HAS_MATRIX_UNIT,
            "PyTorch has AMX for it, which is faster",
        )


class MlpAdapter(_ProductAdapter):
    kernel = "gated_mlp"

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        gates = ("gate_proj", "gate_up_proj", "input_linear")
        return any(gate in module._modules for gate in gates)

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        self.plan = MlpPlan.of(module)

    def forward(self, states: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        require(not arguments and not keywords, "it has more arguments")
        weights, biases = self.plan.read(self.module)
        # Here both run at the CPU's float32 peak, and packing the weights then costs more than
        # fusing saves.
        is_level = states.numel() > 64 * states.shape[-1] and weights[0].numel() < 2**21
        if is_level and states.dtype == torch.float32:
            # Compiled code cannot ask for the precision.
            is_high = not torch.compiler.is_compiling() and _ops.precision_for(states, None)
            require(bool(is_high), "it is no faster")
        return _ops.gated_mlp(states, weights, biases, self.plan.activation, None, NOT_PACKED)


class BlockAdapter(_ProductAdapter):
    kernel = "transformer_block"

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        return is_from_diffusers(module, "BasicTransformerBlock")

    def __init__(self, module: nn.Module) -> None:
        super().__init__(module)
        BlockWeights(module)

    def forward(self, states: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        return BlockWeights(self.module).run(None, NOT_PACKED, states, *arguments, **keywords)
