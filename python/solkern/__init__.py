"""Fast inference kernels for PyTorch, on CPUs and NVIDIA GPUs."""

import torch  # noqa: F401 - It goes first, so that both use its OpenMP library.

from . import _core, problems
from ._accelerate import Report, accelerate, restore
from ._functions import (
    chunk_gated_delta_rule,
    fused_recurrent_gated_delta_rule,
    gated_mlp,
    mamba_chunk_scan_combined,
    merge_attention,
    mla_decode,
    selective_state_update,
    ssd_diagonal,
)
from ._modules import GatedMLP, TransformerBlock

__version__ = _core.version()
__all__ = [
    "GatedMLP",
    "Report",
    "TransformerBlock",
    "accelerate",
    "chunk_gated_delta_rule",
    "fused_recurrent_gated_delta_rule",
    "gated_mlp",
    "mamba_chunk_scan_combined",
    "merge_attention",
    "mla_decode",
    "problems",
    "restore",
    "selective_state_update",
    "ssd_diagonal",
]
