"""The ops as plain recurrences in float64, and arguments for them."""

import torch
import torch.nn.functional as F

import solkern


def error(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def draw(*shape):
    return torch.randn(shape, dtype=torch.bfloat16)


def delta_rule(q, k, v, g, beta, state):
    q, k = (
        F.normalize(t.double(), dim=-1).repeat_interleave(v.shape[2] // t.shape[2], 2)
        for t in (q, k)
    )
    state, outputs = state.double(), []
    for t in range(v.shape[1]):
        state = g[:, t, :, None, None].double().exp() * state
        u = beta[:, t, :, None] * (v[:, t] - torch.einsum("bhkv,bhk->bhv", state, k[:, t]))
        state = state + k[:, t, :, :, None] * u[:, :, None]
        outputs.append(torch.einsum("bhkv,bhk->bhv", state, q[:, t]) * q.shape[-1] ** -0.5)
    return torch.stack(outputs, 1), state


def delta_inputs(batch=2, tokens=70, heads=2, ratio=2, size=64):
    gates = (batch, tokens, heads * ratio)
    keys = (batch, tokens, heads, size)
    return draw(*keys), draw(*keys), draw(*gates, size), -0.1 * torch.rand(gates), torch.rand(gates)


def scan(x, dt, a, b, c, d, state):
    b, c = (t.double().repeat_interleave(x.shape[2] // t.shape[2], 2) for t in (b, c))
    x, dt, state, outputs = x.double(), F.softplus(dt.double()), state.double(), []
    for t in range(x.shape[1]):
        step = dt[:, t, :, None, None]
        state = (step * a[:, None, None]).exp() * state + step * x[:, t, :, :, None] * b[
            :, t, :, None
        ]
        outputs.append(torch.einsum("bhpn,bhn->bhp", state, c[:, t]) + d[:, None] * x[:, t])
    return torch.stack(outputs, 1), state


def scan_inputs(batch=2, tokens=70, heads=4, size=32):
    by_group = (batch, tokens, 2, 64)
    x, dt = draw(batch, tokens, heads, size), draw(batch, tokens, heads) - 2
    return x, dt, -torch.rand(heads), draw(*by_group), draw(*by_group)


def mla_inputs():
    cache = draw(12, 4, 576)
    table = (
        torch.tensor([0, 3, 5], dtype=torch.int32),
        torch.tensor([7, 1, 4, 9, 0], dtype=torch.int32),
    )
    return draw(2, 16, 512), draw(2, 16, 64), cache[..., :512], cache[..., 512:], *table, 0.05


def mlp_inputs(dtype=torch.bfloat16):
    shapes = ((3, 7, 64), (96, 64), (96, 64), (32, 96))
    return tuple(torch.randn(shape, dtype=dtype) / 4 for shape in shapes)


def step(state, x, dt, a, b, c):
    return solkern.selective_state_update(
        state, x[:, 0], dt[:, 0], a, b[:, 0], c[:, 0], dt_softplus=True
    )


# A call of each public function, with a maker of its arguments.
CALLS = {
    "gated_delta_rule": (
        lambda *inputs: solkern.chunk_gated_delta_rule(
            *inputs, output_final_state=True, use_qk_l2norm_in_kernel=True
        ),
        delta_inputs,
    ),
    "ssd_scan": (
        lambda *inputs: solkern.mamba_chunk_scan_combined(
            *inputs, 256, dt_softplus=True, return_final_states=True
        ),
        scan_inputs,
    ),
    "ssd_step": (
        lambda *inputs: (step(*inputs), inputs[0]),
        lambda: (torch.randn(2, 4, 32, 64), *scan_inputs()),
    ),
    "ssd_diagonal": (
        solkern.ssd_diagonal,
        lambda: (
            draw(1, 2, 64, 4, 64),
            -torch.rand(1, 4, 2, 64),
            draw(1, 2, 64, 2, 64),
            draw(1, 2, 64, 2, 64),
        ),
    ),
    "mla_decode": (solkern.mla_decode, mla_inputs),
    "merge_attention": (
        solkern.merge_attention,
        lambda: (draw(3, 2, 4, 512), torch.randn(3, 2, 4)),
    ),
    "linear": (solkern.linear, lambda: (draw(3, 7, 64), draw(96, 64), draw(96))),
    "gated_mlp": (solkern.gated_mlp, mlp_inputs),
}
