"""Allocates outputs. The inputs' shapes are not checked yet, so they are sliced, never indexed."""

import torch
from torch import Tensor


def contiguous_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def final_states(
    tokens: Tensor,
    cu_seqlens: Tensor | None,
    sizes: tuple[int, ...],
    keep: bool,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """One state for each sequence. An op cannot return None, so unwanted states are empty."""
    sequences = tokens.shape[:1] if cu_seqlens is None else (max(cu_seqlens.numel() - 1, 0),)
    return tokens.new_empty((*sequences, *sizes) if keep else (0,), dtype=dtype)


def given_or(given: Tensor | None, allocated: Tensor) -> Tensor:
    """Through torch's dispatcher, an op returns an empty tensor in place of the caller's."""
    return allocated if given is None else given
