"""DeepSeek-V3's attention, for one token. It attends to the latent cache as it is, where the layer
would expand all of it to keys and values at every step."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._layers import (
    defining_module,
    read_linear,
    require,
    require_builtin_attention,
    require_kernel_inputs,
    require_unpatched,
)
from .._ops.mla_decode import mla_decode
from .._runtime import is_capturing
from .adapter import is_from_transformers, require_16_bits_on_cuda
from .rebound_adapter import ReboundAdapter, with_fallback

_PLAIN_ATTENTIONS = ("sdpa_attention_forward", "eager_attention_forward")


class _Unexpanded:
    """The layer, except that its keys and values stay the latent and the rotary cache."""

    def __init__(self, layer: Any) -> None:
        self.layer = layer

    def __getattr__(self, name: str) -> Any:
        return getattr(self.layer, name)

    def expand_kv(self, latent: Tensor, rotary: Tensor) -> tuple[Tensor, Tensor]:
        return latent, rotary


def _can_branch_on(tensor: Tensor) -> bool:
    return not torch.compiler.is_compiling() and not is_capturing(tensor)


def _kept_tokens(mask: Tensor | None, batch: int, tokens: int, is_eager: bool) -> Tensor | None:
    """[batch, tokens], if the mask does nothing but keep or drop tokens."""
    if mask is None:
        return None
    require(mask.shape == (batch, 1, 1, tokens), "its mask is not one row for each sequence")
    mask = mask[:, 0, 0]
    if not mask.is_floating_point():
        require(mask.dtype == torch.bool and not is_eager, "its mask is added, and is no float")
        return mask
    require(_can_branch_on(mask), "a graph cannot check that an additive mask holds no biases")
    kept = mask == 0
    drops_only = (kept | (mask <= torch.finfo(mask.dtype).min)).all() & kept.any(dim=1).all()
    require(drops_only, "its mask holds biases, or drops every token")
    return kept


def _attend(
    unexpanded: _Unexpanded,
    query: Tensor,
    latent: Tensor,
    rotary: Tensor,
    mask: Tensor | None,
    *,
    scaling: float,
    position_bias: Tensor | None = None,
    softcap: float | None = None,
    **ignored: object,
) -> tuple[Tensor, Tensor | None]:
    layer = unexpanded.layer
    expansion = layer.kv_b_proj.weight.unflatten(0, (layer.num_heads, -1))
    require_kernel_inputs([query, latent, rotary, mask, expansion])
    require(position_bias is None and softcap is None, "its logits are biased or capped")
    batch, tokens = latent.shape[0], latent.shape[2]
    require(query.shape[0] == batch, "its sequences share one cache")
    require(query.dtype == latent.dtype == rotary.dtype, "its cache has another dtype")
    is_eager = layer.config._attn_implementation == "eager"
    if not is_eager:
        require_builtin_attention()
    kept = _kept_tokens(mask, batch, tokens, is_eager)

    to_keys, to_values = expansion.split([layer.qk_nope_head_dim, layer.v_head_dim], dim=1)
    plain, q_pe = query[:, :, 0].split([layer.qk_nope_head_dim, layer.qk_rope_head_dim], dim=-1)
    q_nope = torch.bmm(plain.transpose(0, 1), to_keys).transpose(0, 1)
    if q_nope.dtype == torch.float16:  # The layer itself never forms this product.
        is_safe = _can_branch_on(q_nope) and q_nope.isfinite().all()
        require(is_safe, "its queries in the latent space could overflow float16")

    starts = torch.arange(batch + 1, device=query.device)
    if kept is None:  # Each sequence is one page.
        pages, lengths = (latent[:, 0], rotary[:, 0], starts, starts), None
    else:  # Each token is a page, and the table lists the kept ones first.
        starts = tokens * starts
        table = (torch.argsort(~kept, dim=1, stable=True) + starts[:-1, None]).flatten()
        by_token = (latent.reshape(batch * tokens, 1, -1), rotary.reshape(batch * tokens, 1, -1))
        pages, lengths = (*by_token, starts, table), kept.sum(dim=1)
    mixed = mla_decode(q_nope, q_pe, *pages, scaling, kv_lens=lengths)[0]
    output = torch.bmm(mixed.transpose(0, 1), to_values.mT).transpose(0, 1)
    if not is_eager:
        return output, None

    # Eager attention also returns its weights, which the kernel does not keep.
    logits = scaling * (q_nope @ latent[:, 0].mT + q_pe @ rotary[:, 0].mT)[:, :, None]
    logits = logits if mask is None else logits + mask
    return output, logits.softmax(-1, dtype=torch.float32).to(query.dtype)


class _AttentionFunctions:
    """In place of transformers' table of them."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def get_interface(self, name: str, default: object) -> Callable[..., object]:
        original = self.table.get_interface(name, default)

        def attend(*arguments: Any, **keywords: Any) -> object:
            is_own = defining_module(original).startswith("transformers.")
            require(is_own and original.__name__ in _PLAIN_ATTENTIONS, "its attention is custom")
            return _attend(*arguments, **keywords)

        def expand_and_attend(
            unexpanded: _Unexpanded,
            query: Tensor,
            latent: Tensor,
            rotary: Tensor,
            mask: Tensor | None,
            **keywords: object,
        ) -> object:
            keys, values = unexpanded.layer.expand_kv(latent, rotary)
            return original(unexpanded.layer, query, keys, values, mask, **keywords)

        return with_fallback(attend, expand_and_attend)


class LatentAttentionAdapter(ReboundAdapter):
    kernel = "mla_decode, for one token at a time"
    names = {"ALL_ATTENTION_FUNCTIONS": _AttentionFunctions}

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        return is_from_transformers(module, "DeepseekV3Attention")

    def require_suitable(self, module: Any, like: Tensor) -> None:
        super().require_suitable(module, like)
        require_16_bits_on_cuda(like)
        require(hasattr(module, "expand_kv"), "this version of transformers keeps no latent cache")
        require_unpatched(module, "expand_kv")
        sizes = (module.kv_lora_rank, module.qk_rope_head_dim)
        require(
            sizes == (512, 64) and module.num_heads <= 128,
            "the kernel takes latent size 512, rotary size 64 and up to 128 heads",
        )
        require(
            module.config._attn_implementation in ("sdpa", "eager"),
            "its attention is not sdpa or eager",
        )
        require(read_linear(module.kv_b_proj)[1] is None, "its expansion has a bias")

    def forward(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        require(states.ndim == 3 and states.shape[1] == 1, "it has more than one token")
        return super().forward(_Unexpanded(module), states, arguments, keywords)
