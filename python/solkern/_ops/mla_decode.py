import math
from typing import Literal

import torch
from torch import Tensor

from .. import _core
from .outputs import contiguous_like, given_or
from .registration import register


@register(
    "mla_decode(Tensor q_nope, Tensor q_pe, Tensor ckv_cache, Tensor kpe_cache, Tensor? kv_indptr, "
    "Tensor kv_indices, Tensor? kv_lens, float sm_scale, bool natural_lse, float cache_scale=1.0) "
    "-> (Tensor, Tensor)",
    writes=("out", "lse"),
)
def op(
    shapes_only: bool,
    q_nope: Tensor,
    q_pe: Tensor,
    ckv_cache: Tensor,
    kpe_cache: Tensor,
    kv_indptr: Tensor | None,
    kv_indices: Tensor,
    kv_lens: Tensor | None,
    sm_scale: float,
    natural_lse: bool,
    cache_scale: float = 1.0,
    out: Tensor | None = None,
    lse: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    output = contiguous_like(q_nope) if out is None else out
    total = q_nope.new_empty(q_nope.shape[:-1], dtype=torch.float32) if lse is None else lse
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
            lse=total,
            cache_scale=cache_scale,
        )
    return output, total


def is_natural(lse_base: float | Literal["e"]) -> bool:
    if lse_base not in (2, math.e, "e"):
        raise ValueError(f"lse_base must be 2 or e, got {lse_base!r}")
    return lse_base != 2


def mla_decode(
    q_nope: Tensor,
    q_pe: Tensor,
    ckv_cache: Tensor,
    kpe_cache: Tensor,
    kv_indptr: Tensor | None = None,
    kv_indices: Tensor | None = None,
    sm_scale: float | None = None,
    *,
    kv_lens: Tensor | None = None,
    lse_base: float | Literal["e"] = 2,
    cache_scale: float = 1.0,
    out: Tensor | None = None,
    lse: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Attention of a token, or a few, over a paged latent cache. Returns the output and its LSE.

    Queries are [B, H, 512] and [B, H, 64], or [B, S, H, ...], and caches [pages, page size, 512]
    and [..., 64]. As in FlashInfer, `kv_indptr` counts pages and `kv_lens` tokens. Without
    `kv_indptr`, `kv_indices` is a block table.
    """
    if kv_indices is None or sm_scale is None:
        raise ValueError("mla_decode: kv_indices and sm_scale must be given")
    output, total = op(
        q_nope=q_nope,
        q_pe=q_pe,
        ckv_cache=ckv_cache,
        kpe_cache=kpe_cache,
        kv_indptr=kv_indptr,
        kv_indices=kv_indices,
        kv_lens=kv_lens,
        sm_scale=sm_scale,
        natural_lse=is_natural(lse_base),
        cache_scale=float(cache_scale),
        out=out,
        lse=lse,
    )
    return given_or(out, output), given_or(lse, total)
