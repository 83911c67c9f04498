"""DeepSeek-V3's attention, for one token. It attends to the latent cache as it is, where the layer
would expand all of it to keys and values at every step."""

from typing import Any

import torch
from torch import Tensor, nn

from .._functions import mla_decode
from .._layers import read_linear, require
from .adapter import is_from_transformers, require_16_bits_on_cuda
from .rebound_adapter import ReboundAdapter


class _Unexpanded:
    """The layer, except that its keys and values stay the latent and the rotary cache."""

    def __init__(self, layer: nn.Module, kept: Tensor | None) -> None:
        self.layer = layer
        self.kept = kept

    def __getattr__(self, name: str) -> Any:
        return getattr(self.layer, name)

    def expand_kv(self, latent: Tensor, rotary: Tensor) -> tuple[Tensor, Tensor]:
        return latent, rotary


def _attend(
    layer: _Unexpanded,
    query: Tensor,
    latent: Tensor,
    rotary: Tensor,
    *_: Any,
    scaling: float,
    **unknown: Any,
) -> tuple[Tensor, None]:
    batch, tokens = latent.shape[0], latent.shape[2]
    expansion = layer.kv_b_proj.weight.unflatten(0, (layer.num_heads, -1))
    to_keys, to_values = expansion.split([layer.qk_nope_head_dim, layer.v_head_dim], dim=1)
    plain, q_pe = query[:, :, 0].split([layer.qk_nope_head_dim, layer.qk_rope_head_dim], dim=-1)
    q_nope = torch.bmm(plain.transpose(0, 1), to_keys).transpose(0, 1)

    starts = torch.arange(batch + 1, device=query.device)
    if layer.kept is None:  # Each sequence is one page.
        pages, lengths = (latent[:, 0], rotary[:, 0], starts, starts), None
    else:  # Each token is a page, and the table lists the kept ones first.
        kept = layer.kept[:, :tokens]
        starts = tokens * starts
        table = (torch.argsort(~kept, dim=1, stable=True) + starts[:-1, None]).flatten()
        by_token = (latent.reshape(batch * tokens, 1, -1), rotary.reshape(batch * tokens, 1, -1))
        pages, lengths = (*by_token, starts, table), kept.sum(dim=1)
    mixed = mla_decode(q_nope, q_pe, *pages, scaling, kv_lens=lengths)[0]
    return torch.bmm(mixed.transpose(0, 1), to_values.mT).transpose(0, 1), None


class _OnlyBackEnd:
    """In place of transformers' table of attention functions."""

    def get_interface(self, *_: Any) -> Any:
        return _attend


def _kept_tokens(mask: Tensor | None, batch: int) -> Tensor | None:
    if mask is None:
        return None
    require(
        isinstance(mask, Tensor) and mask.shape[:-1] == (batch, 1, 1), "its mask varies by head"
    )
    mask = mask[:, 0, 0]
    if mask.dtype == torch.bool:
        return mask
    kept = mask == 0
    require((kept | (mask <= torch.finfo(mask.dtype).min)).all(), "its mask holds biases")
    return kept


class LatentAttentionAdapter(ReboundAdapter):
    kernel = "mla_decode, for one token at a time"
    names = {"ALL_ATTENTION_FUNCTIONS": _OnlyBackEnd()}

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        return is_from_transformers(module, "DeepseekV3Attention")

    def require_suitable(self, like: Tensor) -> None:
        super().require_suitable(like)
        require_16_bits_on_cuda(like)
        layer = self.module
        require(hasattr(layer, "expand_kv"), "this version of transformers keeps no latent cache")
        fits = (layer.kv_lora_rank, layer.qk_rope_head_dim) == (512, 64) and layer.num_heads <= 128
        require(fits, "the kernel takes latent size 512, rotary size 64 and up to 128 heads")
        require(
            layer.config._attn_implementation in ("sdpa", "eager"),
            "its attention is not sdpa or eager",
        )
        require(read_linear(layer.kv_b_proj)[1] is None, "its expansion has a bias")

    def forward(self, states: Tensor, *arguments: Any, **keywords: Any) -> Any:
        require(states.shape[1] == 1, "it has more than one token")
        wants_weights = keywords.get("output_attentions", self.module.config.output_attentions)
        require(not wants_weights, "the attention weights are wanted")
        mask = arguments[1] if len(arguments) > 1 else keywords.get("attention_mask")
        layer = _Unexpanded(self.module, _kept_tokens(mask, states.shape[0]))
        return self.own_code(layer, states, *arguments, **keywords)
