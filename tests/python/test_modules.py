import contextlib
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
def test_a_packed_block_follows_its_source(activation, uses_cuda):
    source = diffusion_block(activation_fn=activation, attention_bias=True)
    inputs = block_inputs() | {
        "attention_mask": torch.randn(2, 1, 50),
        "encoder_attention_mask": torch.randn(2, 1, 7),
    }
    packed = solkern.TransformerBlock.from_diffusers(source)
    with Recorder() as recorder:
        actual = packed(**inputs)
    assert error(actual, source(**inputs)) < (2e-3 if uses_cuda else 1e-5)
    assert list(packed.state_dict()) == list(source.state_dict())
    assert torch.equal(torch.compile(packed, fullgraph=True, backend="aot_eager")(**inputs), actual)
    assert set(torch.library.opcheck(*recorder.calls[-1]).values()) == {"SUCCESS"}


def test_a_packed_module_follows_a_fused_optimizer():
    source, x = language_model("llama").model.layers[0].mlp, torch.randn(5, 64)
    packed = solkern.GatedMLP.from_module(source)
    before = packed(x)
    for parameter in source.parameters():
        parameter.grad = torch.randn_like(parameter)
    torch.optim.AdamW(source.parameters(), lr=0.1, fused=True).step()
    assert error(before, source(x)) > 0.1
    assert error(packed(x), source(x)) < 1e-5


def test_a_packed_mlp_refuses_another_activation():
    packed = solkern.GatedMLP.from_module(language_model("llama").model.layers[0].mlp)
    packed.act_fn = torch.nn.ReLU()
    with pytest.raises(ValueError, match="act_fn has changed"):
        packed(torch.randn(5, 64))


def test_packing_in_a_capture_says_to_call_once_before(device, monkeypatch):
    @contextlib.contextmanager
    def capturing():
        if device == "cuda":
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                yield
        else:
            with monkeypatch.context() as patch:
                patch.setattr(solkern._runtime, "is_capturing", lambda tensor: True)
                yield

    packed = solkern.GatedMLP.from_module(language_model("llama").model.layers[0].mlp)
    x = torch.randn(5, 64)
    with capturing(), pytest.raises(RuntimeError, match="once before the capture"):
        packed(x)
    packed(x)
    with capturing():
        assert packed(x).shape == x.shape


def test_other_modules_are_refused():
    with pytest.raises(ValueError, match="does not compute"):
        solkern.GatedMLP.from_module(torch.nn.Linear(4, 4))
    with pytest.raises(ValueError, match="not gated"):
        solkern.TransformerBlock.from_diffusers(diffusion_block(activation_fn="gelu"))
