import pytest
import torch
import torch.nn.functional as F

import solkern
from formulas import draw, error


def experts_inputs(tokens=7):
    weights, chosen = torch.rand(tokens, 5).topk(2)
    return draw(tokens, 32), *(draw(3, 5, 32, 32) / 6), chosen, weights


def test_linear_is_torchs(device):
    x, weight, bias = draw(3, 7, 64), draw(96, 64), draw(96)
    out = torch.empty(3, 7, 96, dtype=torch.bfloat16)
    assert solkern.linear(x, weight, bias, out=out) is out
    assert error(out, F.linear(x.double(), weight.double(), bias.double())) < 5e-3


def test_float32_meets_a_16_bit_weight_with_float32s_accuracy():
    x, weight = torch.randn(40, 64), draw(96, 64)
    assert error(solkern.linear(x, weight), x.double() @ weight.double().T) < 1e-6


def test_experts_are_a_weighted_sum_of_mlps():
    x, gate, up, down, chosen, weights = experts_inputs()
    gate_x, up_x = (
        torch.einsum("tkhi,ti->tkh", w[chosen].double(), x.double()) for w in (gate, up)
    )
    each = torch.einsum("tkoh,tkh->tko", down[chosen].double(), F.silu(gate_x) * up_x)
    output = solkern.gated_experts(x, gate, up, down, chosen, weights)
    assert error(output, (weights[..., None] * each).sum(1)) < 5e-3
    with pytest.raises(ValueError, match="expert_indices must be below the 5 experts"):
        solkern.gated_experts(x, gate, up, down, chosen + 4, weights)


def test_the_experts_op_is_well_registered():
    torch.library.opcheck(torch.ops.solkern.gated_experts, (*experts_inputs(), "silu", None))
