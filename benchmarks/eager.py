"""Both suites' problems in well-written eager PyTorch, with the problems' names for inputs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]
CHUNK = 64
SCAN_CHUNK = 128


def _lower_decay(sums: Tensor) -> Tensor:
    above = torch.ones(sums.shape[-1], sums.shape[-1], dtype=torch.bool, device=sums.device).triu(1)
    return (sums[..., :, None] - sums[..., None, :]).masked_fill(above, -math.inf).exp()


def gated_delta_rule(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float,
    dtype: torch.dtype = torch.float32,
    as_models: bool = False,
    with_state: bool = False,
) -> tuple[Tensor, ...]:
    """Products are in `dtype`, and those of Q and K are shared by a key head's value heads."""
    batch, heads, tokens, size = value.shape
    key_heads = key.shape[1]
    groups, shared = ((key_heads, -1), 2) if as_models else ((-1, key_heads), 1)

    def chunked(tensor: Tensor) -> Tensor:
        return F.pad(tensor, (0, 0, 0, -tokens % CHUNK)).unflatten(2, (-1, CHUNK))

    def normalised(rows: Tensor) -> Tensor:
        rows = rows.float()
        return chunked(rows * (rows.square().sum(-1, keepdim=True) + 1e-6).rsqrt()).unsqueeze(
            shared
        )

    q, k = (normalised(query) * scale).to(dtype), normalised(key).to(dtype)
    v = chunked(value).unflatten(1, groups)
    g, beta = (chunked(gate.float()[..., None]).unflatten(1, groups) for gate in (g, beta))
    sums = g.cumsum(-2)
    decay, d = _lower_decay(sums[..., 0]), sums if as_models else g
    identity = torch.eye(CHUNK, device=v.device)
    lower = beta * (k @ k.mT) * decay
    inverse = torch.linalg.solve_triangular(lower, identity, upper=False, unitriangular=True)
    inverse, scores = (inverse * beta.mT).to(dtype), ((q @ k.mT) * decay).to(dtype)
    since, until = d.exp().to(dtype), (d[..., -1:, :] - d).exp().to(dtype)
    both = torch.cat([k, q], dim=-2)

    state = torch.zeros(*v.shape[:3], key.shape[-1], size, device=v.device)
    outputs = []
    for n in range(v.shape[3]):
        recalled, read = (both[:, :, :, n] @ state.to(dtype)).chunk(2, dim=-2)
        u = inverse[:, :, :, n] @ (v[:, :, :, n] - since[:, :, :, n] * recalled)
        outputs.append(since[:, :, :, n] * read + scores[:, :, :, n] @ u)
        if with_state or n + 1 < v.shape[3]:
            state = since[:, :, :, n, -1:] * state + k[:, :, :, n].mT @ (until[:, :, :, n] * u)
    output = torch.cat(outputs, dim=-2).flatten(1, 2)[:, :, :tokens].transpose(1, 2)
    output = output.to(value.dtype, memory_format=torch.contiguous_format)
    return (output, state.flatten(1, 2)) if with_state else (output,)


def delta_rule_of_models(dtype: torch.dtype = torch.float32, **t: Tensor) -> tuple[Tensor, ...]:
    q, k, v, g, beta = (t[name].transpose(1, 2) for name in ("q", "k", "v", "g", "beta"))
    scale = q.shape[-1] ** -0.5
    return gated_delta_rule(q, k, v, g, beta, scale, dtype, as_models=True, with_state=True)


def delta_step(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, initial_state: Tensor
) -> tuple[Tensor, Tensor]:
    def as_columns(rows: Tensor) -> Tensor:
        rows = rows[:, 0].float()
        rows = rows * (rows.square().sum(-1, keepdim=True) + 1e-6).rsqrt()
        return rows.repeat_interleave(v.shape[2] // k.shape[2], dim=1)[..., None]

    query, key = as_columns(q) * q.shape[-1] ** -0.5, as_columns(k)
    state = initial_state * g[:, 0, :, None, None].exp()
    update = beta[:, 0, :, None] * (v[:, 0] - (key * state).sum(-2))
    state = state + key * update[:, :, None]
    return (query * state).sum(-2)[:, None].to(v.dtype), state


def ssd_diagonal(
    hidden_states: Tensor,
    A_cumsum: Tensor,
    B: Tensor,
    C: Tensor,
    dtype: torch.dtype = torch.float32,
) -> tuple[Tensor]:
    """The scores meet x in `dtype`."""
    groups = B.shape[3]
    gram = C.transpose(2, 3).float() @ B.transpose(2, 3).float().mT
    decay = _lower_decay(A_cumsum.float().cumsum(-1).transpose(1, 2)).unflatten(2, (groups, -1))
    scores = (gram[:, :, :, None] * decay).flatten(2, 3).to(dtype)
    y = scores @ hidden_states.transpose(2, 3).to(dtype)
    return (y.transpose(2, 3).to(hidden_states.dtype, memory_format=torch.contiguous_format),)


def ssd_scan(dtype: torch.dtype = torch.float32, **t: Tensor) -> tuple[Tensor, Tensor]:
    """For one group. The chunks' states meet in one product, so there is no loop to unroll."""
    tokens = t["x"].shape[1]

    def chunked(tensor: Tensor) -> Tensor:  # To [batch, heads, chunks, tokens, columns]
        padded = F.pad(tensor.transpose(1, 2), (0, 0, 0, -tokens % SCAN_CHUNK))
        return padded.unflatten(2, (-1, SCAN_CHUNK))

    dt = chunked(F.softplus(t["dt"].float() + t["dt_bias"])[..., None])
    x, b, c = (chunked(t[name]).to(dtype) for name in ("x", "b", "c"))
    sums = (dt * t["a"][:, None, None, None]).cumsum(-2)
    y = ((c @ b.mT) * _lower_decay(sums[..., 0]) * dt.mT).to(dtype) @ x

    added = (x * (dt * (sums[..., -1:, :] - sums).exp())).to(dtype).mT @ b
    after = _lower_decay(sums[..., -1, 0].cumsum(-1)) @ added.flatten(-2).float()
    before = F.pad(after, (0, 0, 1, -1)).view_as(added).to(dtype)
    y = y + sums.exp() * (c @ before.mT) + t["d"].float()[:, None, None, None] * x
    output = y.flatten(2, 3)[:, :, :tokens].transpose(1, 2)
    return (
        output.to(t["x"].dtype, memory_format=torch.contiguous_format),
        after.view_as(added)[:, :, -1],
    )


def ssd_step(**t: Tensor) -> tuple[Tensor, Tensor]:
    """For one group."""
    x, b, c = t["x"][:, 0].float(), t["b"].float(), t["c"].float()
    dt = F.softplus(t["dt"][:, 0].float() + t["dt_bias"])[..., None]
    state = t["initial_state"] * (dt * t["a"][:, None]).exp()[..., None] + (dt * x)[..., None] * b
    return ((state * c).sum(-1) + t["d"][:, None] * x)[:, None].to(t["x"].dtype), state


def attend(
    q: Tensor, ckv: Tensor, kpe: Tensor, pages: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """One sequence. The logits must be float32."""
    latent, rotary = ckv.index_select(0, pages).float(), kpe.index_select(0, pages).float()
    q = q.float() * scale
    logits = torch.addmm(q[:, 512:] @ rotary.T, q[:, :512], latent.T)
    lse = logits.logsumexp(-1, keepdim=True)
    return ((logits - lse).exp() @ latent).to(ckv.dtype), lse[:, 0]


def attend_fused(
    q: Tensor, ckv: Tensor, kpe: Tensor, pages: Tensor, scale: float
) -> tuple[Tensor, Tensor]:
    """The same in the CPU's fused attention, with the heads as its queries."""
    keys = torch.cat([ckv.index_select(0, pages), kpe.index_select(0, pages)], dim=-1)[None, None]
    fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    output, lse = fused(q[None, None], keys, keys, scale=scale)
    return output[0, 0, :, :512], lse[0, 0]


def mla_decode(
    attend: Callable[..., tuple[Tensor, Tensor]] = attend, **t: Any
) -> tuple[Tensor, Tensor]:
    queries = torch.cat([t["q_nope"], t["q_pe"]], dim=-1)
    sequences = t["kv_indices"].split(t["kv_indptr"].diff().tolist())
    caches = t["ckv_cache"][:, 0], t["kpe_cache"][:, 0]
    results = [
        attend(q, *caches, pages, t["sm_scale"])
        for q, pages in zip(queries, sequences, strict=True)
    ]
    outputs, lses = zip(*results, strict=True)
    return torch.stack(outputs), torch.stack(lses) / math.log(2)


def mla_decode_padded(longest: int, **t: Any) -> tuple[Tensor, Tensor]:
    """All sequences at once, as suits a GPU."""
    entries = t["kv_indptr"][:-1, None] + torch.arange(longest, device=t["kv_indptr"].device)
    pages = t["kv_indices"][entries.clamp(max=len(t["kv_indices"]) - 1)]
    latent, rotary = t["ckv_cache"][pages, 0].float(), t["kpe_cache"][pages, 0].float()
    logits = t["sm_scale"] * (t["q_nope"].float() @ latent.mT + t["q_pe"].float() @ rotary.mT)
    logits = logits.masked_fill((entries >= t["kv_indptr"][1:, None])[:, None], -math.inf)
    return (logits.softmax(-1) @ latent).to(t["q_nope"].dtype), logits.logsumexp(-1) / math.log(2)


def mla_decode_paged(dtype: torch.dtype = torch.float32, **t: Any) -> tuple[Tensor, Tensor]:
    """For sequences with equally many pages. Operands are in `dtype`, and logits in float32."""
    pages = t["kv_indices"].view(len(t["kv_lens"]), -1)
    latent, rotary = (t[name].to(dtype)[pages].flatten(1, 2) for name in ("ckv_cache", "kpe_cache"))
    q_nope, q_pe = (t[name].flatten(1, -2).to(dtype) for name in ("q_nope", "q_pe"))
    product = torch.bmm if dtype == torch.float32 else partial(torch.bmm, out_dtype=torch.float32)
    logits = product(q_nope, latent.mT) + product(q_pe, rotary.mT)
    rows = torch.arange(q_nope.shape[1], device=pages.device)
    later_tokens = rows.flip(0)[:, None] // t["q_nope"].shape[-2]
    keys = torch.arange(latent.shape[1], device=pages.device)
    is_hidden = keys >= t["kv_lens"][:, None, None] - later_tokens
    scale = t.get("cache_scale", 1.0)
    logits = (t["sm_scale"] * scale * logits).masked_fill(is_hidden, -math.inf)
    output = (logits.softmax(-1).to(dtype) @ latent * scale).view(t["q_nope"].shape)
    return output.to(t["q_nope"].dtype), (logits.logsumexp(-1) / math.log(2)).view(
        output.shape[:-1]
    )


def drafts(
    step: Callable[..., tuple[Tensor, Tensor]],
    initial_state: Tensor,
    state_indices: Tensor,
    num_accepted_tokens: Tensor,
    **inputs: Tensor,
) -> tuple[Tensor, Tensor]:
    """One step for each draft token, with each token's state kept."""
    sources = state_indices.gather(1, num_accepted_tokens.long()[:, None] - 1)[:, 0]
    state, outputs, states = initial_state.flatten(0, 1)[sources], [], []
    for i in range(state_indices.shape[1]):
        token = {name: t[:, i : i + 1] if t.ndim > 1 else t for name, t in inputs.items()}
        output, state = step(**token, initial_state=state)
        outputs.append(output)
        states.append(state)
    return torch.cat(outputs, 1), torch.stack(states, 1)


def causal_conv1d(
    x: Tensor, weight: Tensor, bias: Tensor, initial_state: Tensor
) -> tuple[Tensor, Tensor]:
    inputs = torch.cat([initial_state, x.mT], -1)
    output = F.conv1d(inputs.float(), weight.float()[:, None], bias.float(), groups=len(weight))
    return F.silu(output).mT.to(x.dtype), inputs[..., -initial_state.shape[-1] :]


# As an op of its own, since torch.compile would otherwise want the weights packed beforehand.
@torch.library.custom_op("peers::onednn_linear", mutates_args=())
def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


@onednn_linear.register_fake
def _(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return x.new_empty(*x.shape[:-1], weight.shape[0])


def float16_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """With its conversions, and float32 sums and results."""
    y = torch.mm(x.flatten(0, -2).half(), weight.half().T, out_dtype=torch.float32).unflatten(
        0, x.shape[:-1]
    )
    return y if bias is None else y + bias


def gated_mlp(
    hidden_states: Tensor, gate_up_weight: Tensor, down_weight: Tensor, linear: Linear = F.linear
) -> tuple[Tensor]:
    gate, up = linear(hidden_states, gate_up_weight, None).chunk(2, dim=-1)
    return (linear(F.silu(gate) * up, down_weight, None),)


def gated_mlp_fused(
    hidden_states: Tensor, gate_up_weight: Tensor, down_weight: Tensor
) -> tuple[Tensor]:
    """With oneDNN's own epilogues."""
    linear = torch.ops.mkldnn._linear_pointwise
    gate_weight, up_weight = gate_up_weight.chunk(2)
    gate = linear(hidden_states, gate_weight, None, "swish", [], "")
    return (
        onednn_linear(
            linear.binary(hidden_states, gate, up_weight, None, "mul"), down_weight, None
        ),
    )


def transformer_block(
    linear: Linear = F.linear,
    attention_dtype: torch.dtype = torch.float32,
    head_size: int = 24,
    gelu: str = "tanh",
    **t: Any,
) -> tuple[Tensor]:
    def norm(x: Tensor, n: int) -> Tensor:
        return F.layer_norm(
            x, x.shape[-1:], t[f"norm{n}_weight"], t[f"norm{n}_bias"], t["norm_eps"]
        )

    def attention(x: Tensor, source: Tensor, n: int) -> Tensor:
        q, k, v = (
            linear(rows, t[f"attn{n}_to_{name}_weight"], None)
            .to(attention_dtype)
            .unflatten(-1, (-1, head_size))
            .transpose(1, 2)
            for name, rows in (("q", x), ("k", source), ("v", source))
        )
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2).to(x.dtype)
        return linear(mixed, t[f"attn{n}_to_out_weight"], t[f"attn{n}_to_out_bias"])

    x = t["hidden_states"]
    normalised = norm(x, 1)
    x = x + attention(normalised, normalised, 1)
    x = x + attention(norm(x, 2), t["encoder_hidden_states"], 2)
    up, gate = linear(norm(x, 3), t["ff_linear1_weight"], t["ff_linear1_bias"]).chunk(2, dim=-1)
    return (
        x
        + linear(up * F.gelu(gate, approximate=gelu), t["ff_linear2_weight"], t["ff_linear2_bias"]),
    )
