"""Multi-head latent attention, as DeepSeek has it. For one token it attends to the latent cache as
it is, where the layer would expand all of the cache to keys and values at every step."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._layers import (
    defining_module,
    read_linear,
    require,
    require_builtin_attention,
    require_kernel_inputs,
)
from .._ops.mla_decode import mla_decode
from .._report import Report
from .._runtime import is_capturing
from .._torch_internals import children
from .adapter import require_16_bits_on_cuda
from .head_products import is_slow_in_torch, to_latent, to_values
from .probe import Draw, NotCallable, View, input_width
from .rebinding import OWN_CLASSES
from .rebound_adapter import ReboundAdapter, note_late_refusal, with_fallback

_ATTENTIONS = ("sdpa", "eager")
_PLAIN_ATTENTIONS = ("sdpa_attention_forward", "eager_attention_forward")
_MANY_TOKENS = "it has more than one token"
# What makes the queries and the cache, and the projections after the cache.
_KNOWN_PARTS = ("q_", "kv_", "o_proj")


class _Unexpanded:
    """Stands for the keys or the values. It is no tensor, so only attention can use it."""

    def __init__(self, cache: Tensor) -> None:
        self.cache = cache


def _keep_unexpanded(latent: Tensor, rotary: Tensor) -> tuple[_Unexpanded, _Unexpanded]:
    return _Unexpanded(latent), _Unexpanded(rotary)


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
    layer: Any,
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
    expansion = layer.kv_b_proj.weight
    require_kernel_inputs([query, latent, rotary, mask, expansion])
    require(position_bias is None and softcap is None, "its logits are biased or capped")
    batch, tokens = latent.shape[0], latent.shape[2]
    require(query.shape[0] == batch, "its sequences share one cache")
    is_alike = query.dtype == latent.dtype == rotary.dtype == expansion.dtype
    require(is_alike, "its cache or its expansion has another dtype")
    is_eager = layer.config._attn_implementation == "eager"
    if not is_eager:
        require_builtin_attention()
    kept = _kept_tokens(mask, batch, tokens, is_eager)

    plain, q_pe = query[:, :, 0].split([layer.qk_nope_head_dim, layer.qk_rope_head_dim], dim=-1)
    q_nope = to_latent(plain, expansion)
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
    output = to_values(mixed, expansion, layer.v_head_dim)[:, None]
    if not is_eager:
        return output, None

    # Eager attention also returns its weights, which the kernel does not keep.
    if is_slow_in_torch(query):
        q_nope, q_pe, latent, rotary = (each.float() for each in (q_nope, q_pe, latent, rotary))
    logits = scaling * (q_nope @ latent[:, 0].mT + q_pe @ rotary[:, 0].mT)[:, :, None]
    logits = logits if mask is None else logits + mask
    return output, logits.softmax(-1, dtype=torch.float32).to(query.dtype)


def _attend_expanded(
    original: Callable[..., Any],
    layer: Any,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    **keywords: Any,
) -> tuple[Tensor, Tensor | None]:
    """transformers' own attention, with operands for which torch has a fast kernel on the CPU."""
    require_kernel_inputs([query, keys, values, mask])
    require(query.dtype == keys.dtype == values.dtype, "its cache has another dtype")
    require(keywords.get("position_bias") is None, "its logits are biased")
    dtype, size = query.dtype, values.shape[-1]
    is_eager = layer.config._attn_implementation == "eager"
    if not is_eager:
        require_builtin_attention()
        # The fused kernel needs values as large as the keys. The other stores all of the logits.
        values = F.pad(values, (0, max(keys.shape[-1] - size, 0)))
    # In float32, the lowest float16 is not so low that it swallows the logit of a masked key.
    if is_slow_in_torch(query) and not (is_eager and dtype == torch.float16):
        query, keys, values = query.float(), keys.float(), values.float()
        mask = mask.float() if mask is not None and mask.dtype == dtype else mask
    output, weights = original(layer, query, keys, values, mask, **keywords)
    return output[..., :size].to(dtype).contiguous(), None if weights is None else weights.to(dtype)


class _AttentionFunctions:
    """In place of transformers' table of them."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def get_interface(self, name: str, default: object) -> Callable[..., object]:
        original = self.table.get_interface(name, default)

        def attend(
            layer: Any, query: Tensor, keys: Any, values: Any, *rest: Any, **keywords: Any
        ) -> object:
            is_own = defining_module(original).startswith("transformers.")
            require(is_own and original.__name__ in _PLAIN_ATTENTIONS, "its attention is custom")
            if isinstance(keys, _Unexpanded):
                return _attend(layer.viewed, query, keys.cache, values.cache, *rest, **keywords)
            note_late_refusal(_MANY_TOKENS)
            return _attend_expanded(original, layer, query, keys, values, *rest, **keywords)

        def expand_and_attend(
            layer: Any, query: Tensor, keys: Any, values: Any, *rest: Any, **keywords: Any
        ) -> object:
            if isinstance(keys, _Unexpanded):
                layer = layer.viewed
                keys, values = layer.expand_kv(keys.cache, values.cache)
            return original(layer, query, keys, values, *rest, **keywords)

        return with_fallback(attend, expand_and_attend)


class _PastTokens:
    def __init__(self, *caches: Tensor) -> None:
        self.caches = caches

    def update(self, latent: Tensor, rotary: Tensor, *others: object, **keywords: object) -> object:
        return torch.cat([self.caches[0], latent], 2), torch.cat([self.caches[1], rotary], 2)


def _continue_sequences(
    tokens: int, has_complex_angles: bool, forward: Callable[..., Any], layer: Any, draw: Draw
) -> list[Tensor | None]:
    """After four tokens, of which the first sequence's first is padding, with each attention."""
    config, rotary_size = layer.config, layer.qk_rope_head_dim
    angles = draw(2, tokens, rotary_size // 2)
    cos, sin = angles.cos(), angles.sin()
    mask = torch.zeros(2, 1, tokens, 4 + tokens, dtype=torch.float32)
    mask[0, :, :, 0] = -torch.inf
    cache = _PastTokens(draw(2, 1, 4, layer.kv_lora_rank), draw(2, 1, 4, rotary_size))
    offered = {
        "position_embeddings": torch.complex(cos, sin)
        if has_complex_angles
        else (cos.repeat(1, 1, 2), sin.repeat(1, 1, 2)),
        "position_ids": torch.arange(4, 4 + tokens).expand(2, -1),
        "attention_mask": mask,
        "cache": cache,
        "past_key_values": cache,
    }
    parameters = inspect.signature(layer.forward).parameters
    keywords = {name: value for name, value in offered.items() if name in parameters}
    results: list[Tensor | None] = []
    for attention in _ATTENTIONS:
        layer.config = View(config, _attn_implementation=attention)
        results += forward(layer, draw(2, tokens, input_width(layer)), **keywords)
    return results


class LatentAttentionAdapter(ReboundAdapter):
    kernel = "mla_decode, for one token at a time"
    names = {"ALL_ATTENTION_FUNCTIONS": _AttentionFunctions}

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        return "kv_b_proj" in children(module)

    def __init__(self, module: Any, report: Report, name: str) -> None:
        parts = (part for part, _ in module.named_children())
        others = [part for part in parts if not part.startswith(_KNOWN_PARTS)]
        require(not others, f"it has steps that DeepSeek-V3's attention lacks: {', '.join(others)}")
        require(hasattr(module, "expand_kv"), f"its code keeps no latent cache{OWN_CLASSES}")
        self._expand_kv = type(module).expand_kv
        is_own = defining_module(self._expand_kv) == type(module).forward.__module__
        require(is_own, "its expand_kv is patched")
        self._require_sizes(module)
        super().__init__(module, report, name)

    def probe(self, module: nn.Module) -> None:
        def with_angles(is_complex: bool) -> None:
            for tokens in (1, 3):
                trial = functools.partial(_continue_sequences, tokens, is_complex)
                self.require_passes(module, trial, must_use_kernel=tokens == 1)

        try:
            with_angles(is_complex=False)
        except NotCallable:
            with_angles(is_complex=True)

    @staticmethod
    def _require_sizes(module: Any) -> None:
        require(
            module.kv_lora_rank in (512, 256)
            and module.qk_rope_head_dim in (64, 32)
            and module.num_heads <= 128,
            "the kernel takes latent size 512 or 256, rotary size 64 or 32, and up to 128 heads",
        )

    def require_suitable(self, module: Any, like: Tensor) -> None:
        super().require_suitable(module, like)
        require_16_bits_on_cuda(like)
        is_unpatched = type(module).expand_kv is self._expand_kv
        require(is_unpatched and "expand_kv" not in module.__dict__, "its expand_kv is patched")
        require(
            module.config._attn_implementation in _ATTENTIONS,
            'its attention is not sdpa or eager; call model.set_attn_implementation("sdpa")',
        )
        require(read_linear(module.kv_b_proj)[1] is None, "its expansion has a bias")

    def forward(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        require(states.ndim == 3, "its input is not [batch, tokens, width]")
        if states.shape[1] == 1:
            module = View(module, expand_kv=_keep_unexpanded)
        else:
            require(states.is_cpu, _MANY_TOKENS)
        return super().forward(module, states, arguments, keywords)
