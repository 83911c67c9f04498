"""Reads diffusers' BasicTransformerBlock."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from . import _ops
from ._layers import halves, read_linear, require, require_unhooked

_PROCESSORS = ("AttnProcessor", "AttnProcessor2_0")
_ACTIVATIONS = {"GEGLU": "gelu", "SwiGLU": "silu"}
_LARGEST_HEAD = 128


def is_from_diffusers(thing: object, *names: str) -> bool:
    return type(thing).__name__ in names and type(thing).__module__.startswith("diffusers.")


def _require_idle(dropout: nn.Module) -> None:
    require_unhooked(dropout)
    require(isinstance(dropout, nn.Dropout), "it has a layer where a dropout should be")
    require(not dropout.training or dropout.p == 0, "its dropout is on")


def _read_attention(attention: Any) -> list[tuple[Tensor, Tensor | None]]:
    require(is_from_diffusers(attention, "Attention"), "it lacks a plain self or cross attention")
    require(
        is_from_diffusers(attention.processor, *_PROCESSORS), "it has a custom attention processor"
    )
    require_unhooked(attention)
    extras = ("spatial_norm", "group_norm", "norm_cross", "norm_q", "norm_k", "residual_connection")
    require(not any(getattr(attention, extra) for extra in extras), "its attention has extra steps")
    layers = [
        read_linear(layer)
        for layer in (attention.to_q, attention.to_k, attention.to_v, attention.to_out[0])
    ]
    _require_idle(attention.to_out[1])
    size = layers[0][0].shape[0] // attention.heads
    require(size <= _LARGEST_HEAD, f"its heads are larger than {_LARGEST_HEAD}")
    is_usual = attention.rescale_output_factor == 1 and math.isclose(attention.scale, size**-0.5)
    require(is_usual, "its attention has a scale of its own")
    return layers


def _key_mask(mask: Tensor | None, keys: Tensor) -> Tensor | None:
    if mask is None:
        return None
    batch, count = keys.shape[:2]
    require(
        mask.shape in ((batch, count), (batch, 1, count)),
        "a mask is not one row for each batch item",
    )
    require(mask.is_floating_point(), "a mask is not additive")
    return mask.reshape(batch, count)


class BlockWeights:
    """A block's tensors as they are now."""

    def __init__(self, block: Any) -> None:
        require(block.norm_type == "layer_norm", "its norms are adaptive")
        require(block.pos_embed is None, "it adds position embeddings")
        require(not block.only_cross_attention, "it has no self attention")
        norms = (block.norm1, block.norm2, block.norm3)
        layers = _read_attention(block.attn1) + _read_attention(block.attn2)
        for norm in norms:
            require(type(norm) is nn.LayerNorm and norm.eps == block.norm1.eps, "its norms differ")
            require_unhooked(norm)

        require(is_from_diffusers(block.ff, "FeedForward"), "it has a custom feed-forward layer")
        gated, dropout, down, *dropouts = block.ff.net
        require(is_from_diffusers(gated, *_ACTIVATIONS), "its feed-forward layer is not gated")
        require_unhooked(block.ff)
        require_unhooked(gated)
        for layer in (dropout, *dropouts):
            _require_idle(layer)
        joint = read_linear(gated.proj)
        layers += [halves(joint, 1), halves(joint, 0), read_linear(down)]

        self.weights = [weight for weight, _ in layers]
        self.biases = [bias for _, bias in layers]
        self.norms = [part for norm in norms for part in (norm.weight, norm.bias)]
        self.heads = [block.attn1.heads, block.attn2.heads]
        self.activation = _ACTIVATIONS[type(gated).__name__]
        self.norm_eps = block.norm1.eps

    def run(
        self,
        precision: str | None,
        packed: int,
        hidden_states: Tensor,
        attention_mask: Tensor | None = None,
        encoder_hidden_states: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        timestep: Tensor | None = None,
        cross_attention_kwargs: dict[str, Any] | None = None,
        class_labels: Tensor | None = None,
        added_cond_kwargs: dict[str, Tensor] | None = None,
    ) -> Tensor:
        """Takes the block's own arguments. With plain norms it ignores the conditioning too."""
        context = encoder_hidden_states
        require(not cross_attention_kwargs, "cross_attention_kwargs are for custom processors")
        require(isinstance(context, torch.Tensor), "encoder_hidden_states must be a tensor")
        assert context is not None
        require(
            hidden_states.ndim == context.ndim == 3, "the states must be [batch, tokens, width]"
        )
        masks = [
            _key_mask(attention_mask, hidden_states),
            _key_mask(encoder_attention_mask, context),
        ]
        tensors = (self.weights, self.biases, self.norms, self.heads, masks)
        return _ops.transformer_block(
            hidden_states, context, *tensors, self.activation, self.norm_eps, precision, packed
        )
