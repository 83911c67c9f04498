from typing import Literal

from torch import Tensor

from .. import _core
from .outputs import given_or
from .pack_weight import NOT_PACKED, linear_layers
from .precision import Precision, precision_for
from .registration import register

Activation = Literal["silu", "gelu", "gelu_tanh"]


@register(
    "gated_mlp(Tensor x, Tensor[] weights, Tensor?[] biases, str activation, str? precision, "
    "int packed) -> Tensor",
    writes=("out",),
)
def op(
    shapes_only: bool,
    x: Tensor,
    weights: list[Tensor],  # Of gate, up and down.
    biases: list[Tensor | None],
    activation: str,
    precision: str | None,
    packed: int,
    out: Tensor | None = None,
) -> Tensor:
    output = x.new_empty((*x.shape[:-1], *weights[2].shape[:1])) if out is None else out
    if not shapes_only:
        precision = precision_for(x, precision)
        gate, up, down = linear_layers(weights, biases, packed, precision)
        _core.gated_mlp(
            x=x,
            gate=gate,
            up=up,
            down=down,
            activation=activation,
            precision=precision,
            output=output,
        )
    return output


def gated_mlp(
    x: Tensor,
    gate_weight: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    *,
    gate_bias: Tensor | None = None,
    up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    activation: Activation = "silu",
    precision: Precision | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """down(activation(gate(x)) * up(x)), with weights of [out, in].

    With `precision` None, float32 follows torch's setting for the CPU. On the CPU, "highest"
    multiplies in float32 for every dtype.
    """
    output = op(
        x=x,
        weights=[gate_weight, up_weight, down_weight],
        biases=[gate_bias, up_bias, down_bias],
        activation=activation,
        precision=precision,
        packed=NOT_PACKED,
        out=out,
    )
    return given_or(out, output)
