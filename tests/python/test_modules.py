import copy

import pytest
import torch

import solkern
from formulas import error
from small_models import block_inputs, diffusion_block, language_model
from test_torch_integration import Recorder


@pytest.mark.parametrize("kind", ["llama", "phi3"])
def test_a_packed_mlp_follows_its_source(kind, device):
    source, x = language_model(kind).model.layers[0].mlp, torch.randn(3, 5, 64)
    packed = solkern.GatedMLP.from_module(source)
    assert list(packed.state_dict()) == list(source.state_dict())
    assert error(packed(x), source(x)) < 2e-3
    source.down_proj.weight.mul_(-2)
    assert error(packed(x), source(x)) < 2e-3
    source.down_proj.weight.data.neg_()
    assert error(packed(x), source(x)) > 1  # So it really reads its packed copy.
    packed.repack()
    assert error(packed(x), source(x)) < 2e-3
    assert error(copy.deepcopy(packed).half()(x.half()), source(x)) < 2e-3
    assert torch.equal(torch.compile(packed, fullgraph=True, backend="aot_eager")(x), packed(x))


@pytest.mark.parametrize("activation", ["geglu", "swiglu"])
def test_a_packed_block_follows_its_source(activation, device):
    source = diffusion_block(activation_fn=activation, attention_bias=True)
    inputs = block_inputs() | {
        "attention_mask": torch.randn(2, 1, 50),
        "encoder_attention_mask": torch.randn(2, 1, 7),
    }
    packed = solkern.TransformerBlock.from_diffusers(source)
    with Recorder() as recorder:
        actual = packed(**inputs)
    assert error(actual, source(**inputs)) < (1e-5 if device == "cpu" else 2e-3)
    assert list(packed.state_dict()) == list(source.state_dict())
    assert torch.equal(torch.compile(packed, fullgraph=True, backend="aot_eager")(**inputs), actual)
    assert set(torch.library.opcheck(*recorder.calls[-1]).values()) == {"SUCCESS"}


def test_other_modules_are_refused():
    with pytest.raises(ValueError, match="does not compute"):
        solkern.GatedMLP.from_module(torch.nn.Linear(4, 4))
    with pytest.raises(ValueError, match="not gated"):
        solkern.TransformerBlock.from_diffusers(diffusion_block(activation_fn="gelu"))
