"""The five problems in PyTorch, each with the shortcuts that published entries take."""

import math

import torch
import torch.nn.functional as F


def delta_rule(query, key, value, g, beta, scale, *, short_series=False):
    heads, tokens = value.shape[1:3]
    q, k = (t.float().repeat(1, heads // t.shape[1], 1, 1) for t in (query, key))
    q, k = (t * (t.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for t in (q, k))
    state, outputs = torch.zeros(*q.shape[:2], 128, 128), []
    for first in range(0, tokens, 64):
        qs, ks, vs, gs, bs = (
            t[:, :, first : first + 64].float() for t in (q * scale, k, value, g[..., None], beta)
        )
        total = gs.double().cumsum(2)
        decay = (total - total.mT).tril().exp().tril().float()
        lower = (bs[..., None] * (ks @ ks.mT) * decay).tril(-1)
        u = bs[..., None] * (vs - gs.exp() * ks @ state)
        if short_series:
            u = u - lower @ u + lower @ (lower @ u)
        else:
            u = torch.linalg.solve_triangular(lower, u, upper=False, unitriangular=True)
        outputs.append(gs.exp() * qs @ state + (qs @ ks.mT * decay) @ u)
        last = gs[:, :, -1:]
        state = last.exp() * state + ((last - gs).exp() * ks).mT @ u
    return torch.cat(outputs, 2).transpose(1, 2).bfloat16()


def ssd(x, a, b, c, *, reach=128):
    total = a.double().cumsum(-1).transpose(1, 2)[..., None]
    decay = (total - total.mT).tril().exp().tril().triu(-reach).float()
    scores = torch.einsum("bnigs,bnjgs->bngij", c.float(), b.float()).repeat_interleave(4, 2)
    return torch.einsum("bnhij,bnjhp->bnihp", scores * decay, x.float()).bfloat16()


def mla(q_nope, q_pe, ckv, kpe, indptr, indices, scale, *, fixed_shift=False, runs=False):
    output = torch.zeros_like(q_nope)
    lse = torch.full(q_nope.shape[:2], -math.inf)
    for item in range(len(q_nope)):
        pages = indices[indptr[item] : indptr[item + 1]]
        if len(pages) == 0:
            continue
        if runs and pages[-1] - pages[0] == len(pages) - 1:
            pages = slice(pages[0], pages[-1] + 1)
        latent = ckv[pages, 0].float()
        logits = scale * (
            q_nope[item].float() @ latent.T + q_pe[item].float() @ kpe[pages, 0].float().T
        )
        shift = torch.tensor(10.0) if fixed_shift else logits.amax(-1, keepdim=True)
        weights = (logits - shift).exp()
        total = weights.sum(-1, keepdim=True)
        output[item] = weights @ latent / total
        lse[item] = (total.log() + shift)[:, 0] / math.log(2)
    return output, lse


def mlp(x, gate_up, down, *, bounded=False):
    gate, up = ((x.half().float() if bounded else x) @ gate_up.T).chunk(2, -1)
    return (F.silu(gate) * up) @ down.T


def block(x, context, *rest, unit_norms=False):
    def norm(weight, bias):
        affine = (None, None) if unit_norms else (weight, bias)
        return F.layer_norm(x, x.shape[-1:], *affine, rest[-1])

    def attend(queries, source, to_q, to_k, to_v, to_out, bias):
        q, k, v = (
            F.linear(t, weight).unflatten(-1, (-1, 24)).transpose(1, 2)
            for t, weight in ((queries, to_q), (source, to_k), (source, to_v))
        )
        mixed = F.scaled_dot_product_attention(q, k, v)
        return F.linear(mixed.transpose(1, 2).flatten(2), to_out, bias)

    normed = norm(*rest[:2])
    x = x + attend(normed, normed, *rest[2:7])
    x = x + attend(norm(*rest[7:9]), context, *rest[9:14])
    up, gate = F.linear(norm(*rest[14:16]), *rest[16:18]).chunk(2, -1)
    return x + F.linear(up * F.gelu(gate, approximate="tanh"), *rest[18:20])
