from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from .. import _core
from .mla_decode import is_natural
from .outputs import given_or
from .registration import register


@register(
    "merge_attention(Tensor outs, Tensor lses, bool natural_lse) -> (Tensor, Tensor)",
    writes=("out", "lse"),
)
def op(
    shapes_only: bool,
    outs: Tensor,
    lses: Tensor,
    natural_lse: bool,
    out: Tensor | None = None,
    lse: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    output = outs.new_empty(outs.shape[1:]) if out is None else out
    total = lses.new_empty(lses.shape[1:]) if lse is None else lse
    if not shapes_only:
        _core.merge_attention(
            outputs=outs, lses=lses, natural_lse=natural_lse, output=output, lse=total
        )
    return output, total


def merge_attention(
    outs: Tensor | Sequence[Tensor],
    lses: Tensor | Sequence[Tensor],
    *,
    lse_base: float | Literal["e"] = 2,
    out: Tensor | None = None,
    lse: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Joins attention over disjoint sets of keys: [parts, B, H, D] and [parts, B, H], or lists."""
    outs, lses = (t if isinstance(t, Tensor) else torch.stack(list(t)) for t in (outs, lses))
    output, total = op(outs=outs, lses=lses, natural_lse=is_natural(lse_base), out=out, lse=lse)
    return given_or(out, output), given_or(lse, total)
