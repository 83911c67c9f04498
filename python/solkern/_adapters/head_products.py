"""The two small products that let latent attention skip the expansion of its cache.

The expansion's weight is [heads · (key size + value size), latent size]: for each head, the rows
that make its keys and then those that make its values. On a CPU without 16-bit instructions,
torch.bmm takes over ten times as long as reading the weight, so other ops of torch stand in for it.
"""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from .._torch_internals import SLOW_CPU_DTYPES

_MOST_BAGGED_SEQUENCES = (
    8  # With more, converting the weight once costs less than reading it again.
)
_HEADS_IN_CACHE = 8


def is_slow_in_torch(like: Tensor) -> bool:
    return like.is_cpu and like.dtype in SLOW_CPU_DTYPES


def _by_head(x: Tensor, weights: Tensor) -> Tensor:
    """[batch, heads, in] × [heads, in, out]"""
    return torch.bmm(x.transpose(0, 1), weights).transpose(0, 1)


def _by_head_in_float32(x: Tensor, weights: Tensor) -> Tensor:
    parts = zip(x.float().split(_HEADS_IN_CACHE, 1), weights.split(_HEADS_IN_CACHE), strict=True)
    return torch.cat([_by_head(part, weight.float()) for part, weight in parts], 1).to(x.dtype)


@functools.lru_cache(maxsize=16)
def _key_rows(rows: int, batch: int, heads: int, size: int) -> tuple[Tensor, Tensor]:
    """For each sequence and head, the head's rows for keys; and where each such list starts."""
    lists = torch.arange(rows, device="cpu").view(heads, -1)[:, :size].repeat(batch, 1)
    return lists.flatten(), torch.arange(0, lists.numel(), size, device="cpu")


def to_latent(queries: Tensor, expansion: Tensor) -> Tensor:
    """From [batch, heads, key size] to [batch, heads, latent size]."""
    batch, heads, size = queries.shape
    if not is_slow_in_torch(queries):
        return _by_head(queries, expansion.unflatten(0, (heads, -1))[:, :size])
    if torch.compiler.is_compiling() or not 1 <= batch <= _MOST_BAGGED_SEQUENCES:
        return _by_head_in_float32(queries, expansion.unflatten(0, (heads, -1))[:, :size])
    # Each result is a weighted sum of rows, which embedding_bag adds up in float32.
    rows, starts = _key_rows(expansion.shape[0], batch, heads, size)
    weight = expansion.detach()  # For a parameter it would prepare a gradient, even under no_grad.
    sums = F.embedding_bag(rows, weight, starts, mode="sum", per_sample_weights=queries.reshape(-1))
    return sums.view(batch, heads, -1)


def to_values(mixed: Tensor, expansion: Tensor, size: int) -> Tensor:
    """From [batch, heads, latent size] to [batch, heads, value size]."""
    weights = expansion.unflatten(0, (mixed.shape[1], -1))[:, -size:].mT
    if is_slow_in_torch(mixed) and mixed.shape[0] > 1:  # Its dot products are fast enough for one.
        return _by_head_in_float32(mixed, weights)
    return _by_head(mixed, weights)
