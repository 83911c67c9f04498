from torch import Tensor

from .. import _core
from .outputs import contiguous_like
from .registration import register


@register("ssd_diagonal(Tensor x, Tensor a, Tensor b, Tensor c) -> Tensor")
def op(shapes_only: bool, x: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    output = contiguous_like(x)
    if not shapes_only:
        _core.ssd_diagonal(x=x, a=a, b=b, c=c, output=output)
    return output


def ssd_diagonal(x: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Mamba-2's block within each chunk, for per-step log decays `a`.

    x is [B, chunks, L, H, P], a is [B, H, chunks, L], and b and c are [B, chunks, L, G, N].
    """
    return op(x=x, a=a, b=b, c=c)
