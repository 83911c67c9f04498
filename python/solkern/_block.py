"""Reads diffusers' BasicTransformerBlock."""

import math
from typing import Any

from torch import Tensor, nn

from ._layers import (
    WeightAndBias,
    defining_module,
    half_of,
    read_linear,
    require,
    require_builtin_attention,
    require_fusable,
    require_unpatched,
)
from ._ops import transformer_block

_PROCESSORS = ("AttnProcessor", "AttnProcessor2_0", "FusedAttnProcessor2_0")
_ATTENTION_EXTRAS = (
    "spatial_norm",
    "group_norm",
    "norm_cross",
    "norm_q",
    "norm_k",
    "residual_connection",
)
_LARGEST_HEAD = 256
_LARGEST_HEAD_ON_CUDA = 128


def is_from_diffusers(thing: object, *names: str) -> bool:
    return type(thing).__name__ in names and type(thing).__module__.startswith("diffusers.")


def require_basic_block(block: nn.Module) -> None:
    """Its class may be any that has the forward of diffusers' own."""
    owner: Any = next(kind for kind in type(block).__mro__ if "forward" in vars(kind))
    require(
        owner.__name__ == "BasicTransformerBlock" and owner.__module__.startswith("diffusers."),
        "its forward is not that of diffusers' BasicTransformerBlock",
    )
    require(defining_module(owner.forward) == owner.__module__, "its forward is patched")


def _require_idle_dropout(dropout: nn.Module) -> None:
    require(type(dropout) is nn.Dropout, "it has a layer where a dropout should be")
    require_fusable(dropout)
    require(not dropout.training or dropout.p == 0, "its dropout is on")


def _parts_of(layer: object, count: int) -> list[WeightAndBias]:
    weight, bias = read_linear(layer)
    require(weight.shape[0] % count == 0, "its fused projections are not of one size")
    biases = [None] * count if bias is None else bias.chunk(count)
    return list(zip(weight.chunk(count), biases, strict=True))


def _read_projections(attention: Any, is_cross: bool) -> list[WeightAndBias]:
    """Its query, key and value. After fuse_qkv_projections() the separate layers remain, but the
    fused ones are those that run."""
    if type(attention.processor).__name__ != "FusedAttnProcessor2_0":
        return [read_linear(each) for each in (attention.to_q, attention.to_k, attention.to_v)]
    if is_cross:
        return [read_linear(attention.to_q), *_parts_of(getattr(attention, "to_kv", None), 2)]
    return _parts_of(getattr(attention, "to_qkv", None), 3)


def _read_attention(attention: Any, is_cross: bool) -> list[WeightAndBias]:
    require(is_from_diffusers(attention, "Attention"), "it lacks a plain self or cross attention")
    require_fusable(attention)
    processor = attention.processor
    require(
        is_from_diffusers(processor, *_PROCESSORS),
        "it has a custom attention processor; set_default_attn_processor() removes it",
    )
    require_unpatched(processor, "__call__")
    require_builtin_attention()
    has_extras = any(getattr(attention, extra) for extra in _ATTENTION_EXTRAS)
    require(not has_extras and attention.to_out is not None, "its attention has other steps")
    if type(processor).__name__ == "AttnProcessor":
        require_unpatched(attention, "get_attention_scores")
    out, dropout = attention.to_out[0], attention.to_out[1]
    layers = [*_read_projections(attention, is_cross), read_linear(out)]
    _require_idle_dropout(dropout)
    size = layers[0][0].shape[0] // attention.heads
    largest = _LARGEST_HEAD_ON_CUDA if layers[0][0].is_cuda else _LARGEST_HEAD
    require(size <= largest, f"its heads are larger than {largest}")
    is_usual = attention.rescale_output_factor == 1 and math.isclose(attention.scale, size**-0.5)
    require(is_usual, "its attention has a scale of its own")
    return layers


def _read_feed_forward(feed_forward: Any) -> tuple[list[WeightAndBias], str]:
    """Its gate, up and down, and the activation's name."""
    is_usual = is_from_diffusers(feed_forward, "FeedForward") and len(feed_forward.net) >= 3
    require(is_usual, "it has a custom feed-forward layer")
    require_fusable(feed_forward)
    gated, dropout, down, *last_dropouts = feed_forward.net
    require(is_from_diffusers(gated, "GEGLU", "SwiGLU"), "its feed-forward layer is not gated")
    require_fusable(gated)
    if type(gated).__name__ == "GEGLU":
        activation = "gelu"
        require_unpatched(gated, "gelu")
    else:
        activation = "silu"
        require(type(gated.activation) is nn.SiLU, "its SwiGLU has another activation")
        require_fusable(gated.activation)
    for layer in (dropout, *last_dropouts):
        _require_idle_dropout(layer)
    joint = read_linear(gated.proj)
    return [half_of(joint, 1), half_of(joint, 0), read_linear(down)], activation


def _key_mask(mask: Tensor | None, keys: Tensor) -> Tensor | None:
    if mask is None:
        return None
    batch, count = keys.shape[:2]
    is_by_key = mask.shape == (batch, count) if mask.ndim == 2 else mask.shape == (batch, 1, count)
    require(is_by_key, "a mask is not one row for each batch item")
    require(mask.is_floating_point(), "a mask is not additive")
    return mask.reshape(batch, count)


class BlockWeights:
    """A block's tensors as they are at this moment."""

    def __init__(self, block: Any) -> None:
        require(block.norm_type == "layer_norm", "its norms are adaptive")
        require(block.pos_embed is None, "it adds position embeddings")
        require(not block.only_cross_attention, "it has no self attention")
        layers = _read_attention(block.attn1, is_cross=False)
        layers += _read_attention(block.attn2, is_cross=True)
        norms = (block.norm1, block.norm2, block.norm3)
        for norm in norms:
            is_usual = type(norm) is nn.LayerNorm and len(norm.normalized_shape) == 1
            require(
                is_usual and norm.eps == norms[0].eps, "its norms are not three alike LayerNorms"
            )
            require_fusable(norm)
        feed_forward, self.activation = _read_feed_forward(block.ff)
        layers += feed_forward

        self.weights = [weight for weight, _ in layers]
        self.biases = [bias for _, bias in layers]
        self.norms = [part for norm in norms for part in (norm.weight, norm.bias)]
        self.heads = [block.attn1.heads, block.attn2.heads]
        self.norm_eps = norms[0].eps

    def run(self, inputs: "BlockInputs", precision: str | None, packed: int) -> Tensor:
        x, context = inputs.x, inputs.context
        require(x.ndim == context.ndim == 3, "the states must be [batch, tokens, width]")
        return transformer_block.op(
            x=x,
            context=context,
            weights=self.weights,
            biases=self.biases,
            norms=self.norms,
            heads=self.heads,
            key_masks=[_key_mask(inputs.mask, x), _key_mask(inputs.context_mask, context)],
            activation=self.activation,
            norm_eps=self.norm_eps,
            precision=precision,
            packed=packed,
        )


class BlockInputs:
    """Takes the block's own arguments. A block with plain norms ignores the conditioning."""

    def __init__(
        self,
        hidden_states: Tensor,
        attention_mask: Tensor | None = None,
        encoder_hidden_states: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        timestep: Tensor | None = None,
        cross_attention_kwargs: dict[str, Any] | None = None,
        class_labels: Tensor | None = None,
        added_cond_kwargs: dict[str, Tensor] | None = None,
        *unknown: object,
        **unknown_keywords: object,
    ) -> None:
        require(not unknown and not unknown_keywords, "it has arguments that solkern does not know")
        require(not cross_attention_kwargs, "cross_attention_kwargs are for custom processors")
        require(isinstance(encoder_hidden_states, Tensor), "encoder_hidden_states must be a tensor")
        assert encoder_hidden_states is not None
        self.x, self.mask = hidden_states, attention_mask
        self.context, self.context_mask = encoder_hidden_states, encoder_attention_mask
