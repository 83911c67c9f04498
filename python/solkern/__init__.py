"""Fast inference kernels for PyTorch, on CPUs and NVIDIA GPUs."""

import torch  # noqa: F401 - It goes first, so that both use its OpenMP library.

from . import _core, problems
from ._accelerate import accelerate, restore
from ._modules import GatedMLP, TransformerBlock
from ._ops.causal_conv1d import causal_conv1d_fn, causal_conv1d_update
from ._ops.gated_delta_rule import chunk_gated_delta_rule, fused_recurrent_gated_delta_rule
from ._ops.gated_experts import gated_experts
from ._ops.gated_mlp import gated_mlp
from ._ops.linear import linear
from ._ops.merge_attention import merge_attention
from ._ops.mla_decode import mla_decode
from ._ops.ssd_diagonal import ssd_diagonal
from ._ops.ssd_scan import mamba_chunk_scan_combined
from ._ops.ssd_step import selective_state_update
from ._report import Report
from ._runtime import release_workspace, set_tuning_table

__version__ = _core.version()
__all__ = [
    "GatedMLP",
    "Report",
    "TransformerBlock",
    "accelerate",
    "causal_conv1d_fn",
    "causal_conv1d_update",
    "chunk_gated_delta_rule",
    "fused_recurrent_gated_delta_rule",
    "gated_experts",
    "gated_mlp",
    "linear",
    "mamba_chunk_scan_combined",
    "merge_attention",
    "mla_decode",
    "problems",
    "release_workspace",
    "restore",
    "selective_state_update",
    "set_tuning_table",
    "ssd_diagonal",
]
