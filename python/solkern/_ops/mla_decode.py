import math
from typing import Literal

import torch
from torch import Tensor

from .. import _core
from .outputs import contiguous_like
from .registration import register


@register(
    "mla_decode(Tensor q_nope, Tensor q_pe, Tensor ckv_cache, Tensor kpe_cache, Tensor kv_indptr, "
    "Tensor kv_indices, Tensor? kv_lens, float sm_scale, bool natural_lse) -> (Tensor, Tensor)"
)
def op(
    shapes_only: bool,
    q_nope: Tensor,
    q_pe: Tensor,
    ckv_cache: Tensor,
    kpe_cache: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    kv_lens: Tensor | None,
    sm_scale: float,
    natural_lse: bool,
) -> tuple[Tensor, Tensor]:
    output = contiguous_like(q_nope)
    lse = q_nope.new_empty(q_nope.shape[:2], dtype=torch.float32)
    if not shapes_only:
        _core.mla_decode(
            q_nope=q_nope,
            q_pe=q_pe,
            ckv_cache=ckv_cache,
            kpe_cache=kpe_cache,
            kv_indptr=kv_indptr,
            kv_indices=kv_indices,
            kv_lens=kv_lens,
            sm_scale=sm_scale,
            natural_lse=natural_lse,
            output=output,
            lse=lse,
        )
    return output, lse


def is_natural(lse_base: float | Literal["e"]) -> bool:
    if lse_base not in (2, math.e, "e"):
        raise ValueError(f"lse_base must be 2 or e, got {lse_base!r}")
    return lse_base != 2


def mla_decode(
    q_nope: Tensor,
    q_pe: Tensor,
    ckv_cache: Tensor,
    kpe_cache: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    sm_scale: float,
    *,
    kv_lens: Tensor | None = None,
    lse_base: float | Literal["e"] = 2,
) -> tuple[Tensor, Tensor]:
    """Attention of one token over a paged latent cache. Returns the output and its LSE.

    Queries are [B, H, 512] and [B, H, 64], and caches [pages, page size, 512] and [..., 64]. As in
    FlashInfer, `kv_indptr` counts pages and `kv_lens` tokens.
    """
    return op(
        q_nope=q_nope,
        q_pe=q_pe,
        ckv_cache=ckv_cache,
        kpe_cache=kpe_cache,
        kv_indptr=kv_indptr,
        kv_indices=kv_indices,
        kv_lens=kv_lens,
        sm_scale=sm_scale,
        natural_lse=is_natural(lse_base),
    )
