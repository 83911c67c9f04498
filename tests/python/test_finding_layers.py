"""accelerate finds layers by their structure and their result, and reports those that it leaves."""

import ast
import inspect
import sys
import types

import pytest
import torch
import torch.nn.functional as F
from diffusers.models.attention import BasicTransformerBlock, JointTransformerBlock
from torch import nn

import solkern
from formulas import error
from layers import Decoding, OneLayer
from small_models import language_model
from tiny_configs import tiny_model

DELTA_NET = ("qwen3_next", "model.layers.0.linear_attn")
MIXER = ("mamba2", "backbone.layers.0.mixer")
ATTENTION = ("deepseek_v3", "model.layers.0.self_attn")


@pytest.fixture
def variant_of(monkeypatch):
    """A model with a layer of another name, from a copy of its file with one piece changed."""

    def variant(kind, path, old, new):
        model = language_model(kind)
        plain = type(model.get_submodule(path))
        source = sys.modules[plain.__module__]
        file = types.ModuleType(f"{source.__name__}_variant")
        vars(file).update(vars(source), __name__=file.__name__)
        monkeypatch.setitem(sys.modules, file.__name__, file)
        code = inspect.getsource(source)
        assert old in code
        tree = ast.parse(code.replace(old, new).replace(plain.__name__, "Variant"))
        tree.body = [
            node
            for node in tree.body
            if isinstance(node, ast.FunctionDef)
            or getattr(node, "name", "").endswith(("Variant", "RMSNormGated"))
        ]
        exec(compile(tree, file.__name__, "exec"), vars(file))
        model.set_submodule(path, file.Variant(model.config, 0).eval())
        return model

    return variant


@pytest.mark.parametrize("layer", [DELTA_NET, MIXER, ATTENTION], ids=lambda layer: layer[0])
def test_a_layer_of_another_name_is_taken(variant_of, layer):
    assert layer[1] in solkern.accelerate(variant_of(*layer, "", "")).replaced


@pytest.mark.parametrize(
    ("layer", "old", "new"),
    [
        (DELTA_NET, "query.shape[-1] ** -0.5", "query.shape[-1] ** -0.4"),
        (DELTA_NET, "(v_t - kv_mem) * beta_t", "v_t * beta_t - kv_mem"),
        (DELTA_NET, "hidden_states.pow(2).mean(-1,", "hidden_states.pow(2).mean((0, -1),"),
        (
            DELTA_NET,
            "cache.update_recurrent_state(last_recurrent_state,",
            "cache.update_recurrent_state(last_recurrent_state "
            "+ (0 if recurrent_state is None else recurrent_state),",
        ),
        (MIXER, "ACT2FN[activation](out)", "ACT2FN[activation](out).clamp(max=1)"),
        (MIXER, "D[..., None] * pad", "D[..., None].abs() * pad"),
        (MIXER, "next_state = recurrent_state.clone()", "next_state = 0.9 * recurrent_state"),
        (ATTENTION, "copy_(k_rot)", "copy_(-k_rot)"),
        (ATTENTION, "transpose(2, 3)) * scaling", "transpose(2, 3)).tanh() * scaling"),
        (ATTENTION, "self.expand_kv(kv_nope, k_rot)", "map(abs, self.expand_kv(kv_nope, k_rot))"),
    ],
)
def test_a_layer_that_computes_otherwise_is_left(variant_of, layer, old, new):
    reason = solkern.accelerate(variant_of(*layer, old, new)).left[layer[1]]
    assert "computes something else" in reason or "does not run with" in reason


@pytest.mark.parametrize(
    "beta", ["b.tanh()", "b.sigmoid() * getattr(self, 'gain', 1)", "b.sigmoid() * self.config.gain"]
)
def test_a_delta_net_with_other_gates_steps_by_its_own_code(variant_of, beta, kernels):
    model = variant_of(*DELTA_NET, "b.sigmoid()", beta)
    decoding, x = Decoding(model, DELTA_NET[1]).eval(), torch.randn(2, 9, 64)
    layer = decoding.layer
    layer.config = types.SimpleNamespace(gain=1)
    solkern.accelerate(decoding)
    layer.gain = layer.config.gain = 0.5
    kernels.clear()
    actual = decoding(x)
    assert kernels.count("gated_delta_rule") == 2
    solkern.restore(decoding)
    assert error(actual, decoding(x)) < 1e-4


@pytest.mark.parametrize("kind", ["qwen3_next", "qwen3_5_text", "olmo_hybrid", "mamba2"])
def test_a_step_has_raw_gates_and_updates_its_state_in_place(kind, monkeypatch):
    model, calls = language_model(kind), []
    solkern.accelerate(model)
    name = "ssd_step" if kind == "mamba2" else "gated_delta_rule"
    kernel = getattr(solkern._core, name)
    monkeypatch.setattr(solkern._core, name, lambda **each: (calls.append(each), kernel(**each)))
    output = model.generate(torch.tensor([[3, 4]]), max_new_tokens=2, return_dict_in_generate=True)
    state = output.past_key_values.layers[-1 if kind == "mamba2" else 0].recurrent_states[0]
    step = calls[-1]
    assert step["state" if kind == "mamba2" else "final_state"].data_ptr() == state.data_ptr()
    assert step["dt_bias"] is not None


@pytest.mark.parametrize("layer", [DELTA_NET, MIXER], ids=lambda layer: layer[0])
def test_a_long_prompt_is_normalised_in_blocks_unless_a_hook_watches(layer):
    model, x = OneLayer(language_model(layer[0]).get_submodule(layer[1])), torch.randn(3, 700, 64)
    expected, shapes = model(x), []
    solkern.accelerate(model)
    assert error(model(x), expected) < 1e-4
    model.layer.norm.register_forward_hook(lambda _, inputs, output: shapes.append(output.shape))
    model(x)
    assert len(shapes) == 1


def test_the_probe_leaves_no_trace(variant_of):
    model, calls = variant_of(*DELTA_NET, "", ""), []
    for module in model.modules():
        module.register_forward_hook(lambda *each: calls.append(each))
    weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    generator = torch.get_rng_state()
    assert DELTA_NET[1] in solkern.accelerate(model).replaced
    assert calls == []
    assert torch.equal(torch.get_rng_state(), generator)
    assert all(torch.equal(weights[name], each) for name, each in model.state_dict().items())


@pytest.mark.parametrize("batch", [1, 3, 9])
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_latent_attention_in_16_bits_is_as_close_as_before(dtype, attention, batch):
    heads = {"num_attention_heads": 10, "num_key_value_heads": 10, "hidden_size": 80}
    model = language_model("deepseek_v3", num_hidden_layers=1, **heads).to(dtype)
    model.set_attn_implementation(attention)
    ids, mask = torch.randint(100, (batch, 8)), torch.ones(batch, 8, dtype=torch.long)
    mask[0, :2] = 0

    def decoded():
        prompt = model(ids[:, :-1], attention_mask=mask[:, :-1])
        step = model(ids[:, -1:], attention_mask=mask, cache=prompt.past_key_values)
        return prompt.logits[:, 2:], step.logits

    before = decoded()
    report = solkern.accelerate(model.model.layers[0].self_attn)
    after = decoded()
    assert report.kernel_calls[""] == 1
    solkern.restore(model.float())
    for ours, theirs, exact in zip(after, before, decoded(), strict=True):
        assert ours.dtype == dtype
        assert error(ours, exact) < 1.5 * error(theirs, exact)


def test_bailings_attention_is_left_for_its_gate():
    report = solkern.accelerate(tiny_model("bailing_hybrid"))
    assert any("g_proj" in reason for reason in report.left.values())
    assert not any("mla_decode" in kernel for kernel in report.replaced.values())
    assert any("a decay for each channel" in kernel for kernel in report.replaced.values())


class Lookalike(nn.Module):
    def __init__(self, **parts):
        super().__init__()
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return x


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"kv_b_proj": nn.Linear(4, 4)}, "remote code"),
        ({"A_log": nn.Parameter(torch.ones(4)), "head_k_dim": 4}, "remote code"),
        ({"A_log": nn.Parameter(torch.ones(4)), "D": nn.Parameter(torch.ones(4))}, "remote code"),
        ({"conv": nn.Conv1d(4, 4, 4, groups=4, padding=3)}, "remote code"),
        ({"a": nn.Linear(4, 9), "b": nn.Linear(9, 4), "c": nn.Linear(4, 9)}, "does not compute"),
        ({"a": nn.Linear(4, 18), "b": nn.Linear(9, 4)}, "does not compute"),
    ],
)
def test_a_lookalike_is_in_the_report(parts, words):
    assert words in solkern.accelerate(Lookalike(**parts).eval()).left[""]


def test_other_layers_are_not_in_the_report():
    plain_mlp = Lookalike(a=nn.Linear(4, 16), b=nn.Linear(16, 4))
    attention = Lookalike(q=nn.Linear(4, 4), k=nn.Linear(4, 4), v=nn.Linear(4, 4))
    odd = Lookalike(
        a=Lookalike(in_features=None, out_features=None), b=Lookalike(in_features=1, out_features=1)
    )
    for layer in (plain_mlp, attention, odd):
        report = solkern.accelerate(layer.eval())
        assert "" not in report.left | report.replaced


def test_a_square_mlp_with_any_names_is_taken():
    class Square(Lookalike):
        def forward(self, x):
            return self.c(self.a(x) * F.silu(self.b(x)))

    mlp, x = Square(**{name: nn.Linear(8, 8) for name in "abc"}).eval(), torch.randn(3, 8)
    expected = mlp(x)
    assert solkern.accelerate(mlp).replaced[""] == "gated_mlp"
    assert error(mlp(x), expected) < 1e-5


def test_a_block_of_another_class_with_heads_of_160_is_taken():
    class Renamed(BasicTransformerBlock):
        pass

    block = Renamed(320, 2, 160, cross_attention_dim=48).eval()
    inputs = torch.randn(2, 20, 320), None, torch.randn(2, 7, 48)
    expected = block(*inputs)
    report = solkern.accelerate(block)
    assert error(block(*inputs), expected) < 1e-4
    assert report.kernel_calls[""] == 1


def test_another_kind_of_block_is_in_the_report():
    report = solkern.accelerate(JointTransformerBlock(16, 2, 8).eval())
    assert "not that of diffusers' BasicTransformerBlock" in report.left[""]
