from torch import Tensor

from .. import _core
from .outputs import contiguous_like
from .pack_weight import linear_layers
from .precision import precision_for
from .registration import register


def _attention(heads: int, layers: list[_core.Linear], key_mask: Tensor | None) -> _core.Attention:
    query, key, value, out = layers
    return _core.Attention(
        heads=heads, query=query, key=key, value=value, out=out, key_mask=key_mask
    )


@register(
    "transformer_block(Tensor x, Tensor context, Tensor[] weights, Tensor?[] biases, "
    "Tensor?[] norms, int[] heads, Tensor?[] key_masks, str activation, float norm_eps, "
    "str? precision, int packed) -> Tensor"
)
def op(
    shapes_only: bool,
    x: Tensor,
    context: Tensor,
    weights: list[Tensor],  # Of each attention's query, key, value and out; then gate, up, down.
    biases: list[Tensor | None],
    norms: list[Tensor | None],  # The weight and the bias of each of the three.
    heads: list[int],  # Of self attention and of cross attention.
    key_masks: list[Tensor | None],
    activation: str,
    norm_eps: float,
    precision: str | None,
    packed: int,
) -> Tensor:
    output = contiguous_like(x)
    if not shapes_only:
        precision = precision_for(x, precision)
        layers = linear_layers(weights, biases, packed, precision)
        gate, up, down = layers[8:]
        _core.transformer_block(
            x=x,
            context=context,
            norm1=_core.LayerNorm(weight=norms[0], bias=norms[1]),
            self_attention=_attention(heads[0], layers[:4], key_masks[0]),
            norm2=_core.LayerNorm(weight=norms[2], bias=norms[3]),
            cross_attention=_attention(heads[1], layers[4:8], key_masks[1]),
            norm3=_core.LayerNorm(weight=norms[4], bias=norms[5]),
            gate=gate,
            up=up,
            down=down,
            activation=activation,
            norm_eps=norm_eps,
            precision=precision,
            output=output,
        )
    return output
