from torch import Tensor

from .. import _core
from .outputs import given_or
from .precision import Precision, precision_for
from .registration import register


@register(
    "linear(Tensor x, Tensor weight, Tensor? bias, str? precision) -> Tensor", writes=("out",)
)
def op(
    shapes_only: bool,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    precision: str | None,
    out: Tensor | None = None,
) -> Tensor:
    output = x.new_empty(x.shape[:-1] + weight.shape[:1]) if out is None else out
    if not shapes_only:
        precision = precision_for(x, precision)
        _core.linear(x=x, weight=weight, bias=bias, precision=precision, output=output)
    return output


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    precision: Precision | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """x @ weight.T + bias, in the dtype of x. On the CPU a float32 x may meet a 16-bit weight.

    `precision` is as for `gated_mlp`.
    """
    return given_or(out, op(x, weight, bias, precision, out=out))
