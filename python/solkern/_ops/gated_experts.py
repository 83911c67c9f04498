from torch import Tensor

from .. import _core
from .gated_mlp import Activation
from .outputs import given_or
from .precision import Precision, precision_for
from .registration import register


@register(
    "gated_experts(Tensor x, Tensor gate, Tensor up, Tensor down, Tensor expert_indices, "
    "Tensor expert_weights, str activation, str? precision) -> Tensor",
    writes=("out",),
)
def op(
    shapes_only: bool,
    x: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
    expert_indices: Tensor,
    expert_weights: Tensor,
    activation: str,
    precision: str | None,
    out: Tensor | None = None,
) -> Tensor:
    output = x.new_empty(x.shape[:1] + down.shape[1:2]) if out is None else out
    if not shapes_only:
        _core.gated_experts(
            x=x,
            gate=gate,
            up=up,
            down=down,
            expert_indices=expert_indices,
            expert_weights=expert_weights,
            activation=activation,
            precision=precision_for(x, precision),
            output=output,
        )
    return output


def gated_experts(
    x: Tensor,
    gate_weight: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    expert_indices: Tensor,
    expert_weights: Tensor,
    *,
    activation: Activation = "silu",
    precision: Precision | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """For each token, the weighted sum of its chosen experts' gated MLPs. It runs on the CPU only.

    x is [tokens, in], the weights are [experts, out, in], and the indices and their weights are
    [tokens, k]. A negative index adds nothing.
    """
    weights = (gate_weight, up_weight, down_weight)
    output = op(x, *weights, expert_indices, expert_weights, activation, precision, out=out)
    return given_or(out, output)
