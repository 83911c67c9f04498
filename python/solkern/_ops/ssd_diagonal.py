from torch import Tensor

from .. import _core
from .outputs import contiguous_like, given_or
from .registration import register


@register("ssd_diagonal(Tensor x, Tensor a, Tensor b, Tensor c) -> Tensor", writes=("out",))
def op(
    shapes_only: bool, x: Tensor, a: Tensor, b: Tensor, c: Tensor, out: Tensor | None = None
) -> Tensor:
    output = contiguous_like(x) if out is None else out
    if not shapes_only:
        _core.ssd_diagonal(x=x, a=a, b=b, c=c, output=output)
    return output


def ssd_diagonal(
    x: Tensor, a: Tensor, b: Tensor, c: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """Mamba-2's block within each chunk, for per-step log decays `a`.

    x is [B, chunks, L, H, P], a is [B, H, chunks, L], and b and c are [B, chunks, L, G, N].
    """
    return given_or(out, op(x=x, a=a, b=b, c=c, out=out))
