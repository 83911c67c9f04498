import copy
import pickle

import diffusers
import pytest
import torch
import torch.nn.functional as F
import transformers
from diffusers.models.attention_processor import AttnProcessor2_0
from torch import nn
from transformers.activations import ACT2FN

import solkern
from formulas import error
from small_models import (
    LANGUAGE_MODELS,
    block_inputs,
    diffusion_block,
    generated_logits,
    language_model,
)

each_model = pytest.mark.parametrize("kind", LANGUAGE_MODELS)


def kernels_run(call):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = call()
    names = {event.name for event in profile.events()}
    return result, {
        name.removeprefix("solkern::").removesuffix("_in_place")
        for name in names
        if name.startswith("solkern::")
    }


@each_model
@pytest.mark.parametrize("padding", [0, 30])
def test_models_give_the_same_logits_and_generations(kind, padding):
    model = language_model(kind)
    ids, mask = torch.randint(3, 100, (2, 70)), torch.ones(2, 70, dtype=torch.long)
    mask[0, :padding] = 0
    logits, generated = model(ids, attention_mask=mask).logits, generated_logits(model, ids, mask)
    keys = list(model.state_dict())

    report = solkern.accelerate(model)
    assert report.left == {}
    assert list(model.state_dict()) == keys
    assert error(model(ids, attention_mask=mask).logits[:, padding:], logits[:, padding:]) < 1e-4
    actual, kernels = kernels_run(lambda: generated_logits(model, ids, mask))
    assert error(actual, generated) < 1e-4
    wanted = LANGUAGE_MODELS[kind][1]
    assert kernels == wanted | ({"ssd_step"} if "ssd_scan" in wanted else set())

    solkern.restore(model)
    assert torch.equal(model(ids, attention_mask=mask).logits, logits)


@pytest.mark.parametrize("kind", ["qwen3_5_text", "mamba2", "deepseek_v3"])
def test_bfloat16_models_are_as_close_to_float32_as_before(kind, device):
    model, ids = language_model(kind).bfloat16(), torch.randint(3, 100, (2, 70))

    def decoded(one):
        start = one(ids[:, :-1], use_cache=True)
        name, cache = next(
            (key, value) for key, value in start.items() if isinstance(value, transformers.Cache)
        )
        return torch.cat([start.logits[:, -1:], one(ids[:, -1:], **{name: cache}).logits], 1)

    exact = decoded(copy.deepcopy(model).float())
    before = error(decoded(model), exact)
    solkern.accelerate(model)
    actual, kernels = kernels_run(lambda: decoded(model))
    assert kernels
    assert error(actual, exact) < 1.5 * before


@pytest.mark.parametrize("options", [{"cache_implementation": "static"}, {"num_beams": 2}])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_latent_attention_takes_other_caches_and_masks(attention, options):
    model, ids = language_model("deepseek_v3"), torch.randint(3, 100, (2, 9))
    model.set_attn_implementation(attention)
    mask = (torch.arange(9) >= torch.tensor([[4], [0]])).long()
    expected = generated_logits(model, ids, mask, **options)
    solkern.accelerate(model)
    actual, kernels = kernels_run(lambda: generated_logits(model, ids, mask, **options))
    assert "mla_decode" in kernels
    assert error(actual, expected) < 1e-4


def test_only_that_model_changes_and_copies_follow_their_own_weights():
    model, other, ids = (
        language_model("qwen3_5_text"),
        language_model("qwen3_5_text"),
        torch.randint(100, (1, 20)),
    )
    solkern.accelerate(model)
    expected, kernels = kernels_run(lambda: other(ids).logits)
    assert kernels == set()
    for clone in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        clone.load_state_dict(other.state_dict())
        actual, kernels = kernels_run(lambda one=clone: one(ids).logits)
        assert kernels == LANGUAGE_MODELS["qwen3_5_text"][1]
        assert error(actual, expected) < 1e-4


def test_changed_and_moved_weights_are_noticed():
    mlp, x = language_model("llama").model.layers[0].mlp, torch.randn(20, 64)
    solkern.accelerate(mlp)
    mlp(x)
    mlp.down_proj.weight.data[0, 0] = 50
    mlp.up_proj.weight = nn.Parameter(torch.randn(96, 64))
    for dtype in (torch.float32, torch.float64):
        mlp.to(dtype)
        assert error(mlp(x.to(dtype)), type(mlp).forward(mlp, x.to(dtype))) < 1e-5


class WithAdapter(nn.Linear):
    def forward(self, x):
        return super().forward(x) + 1


def test_what_cannot_be_done_exactly_is_left_alone():
    model, ids = language_model("llama", num_hidden_layers=4), torch.randint(100, (1, 20))
    mlps = [layer.mlp for layer in model.model.layers]
    mlps[0].up_proj = WithAdapter(64, 96)
    mlps[1].act_fn = nn.ReLU()
    mlps[2].down_proj.register_forward_hook(lambda module, inputs, output: 2 * output)
    report = solkern.accelerate(model)
    assert report.replaced == {"model.layers.3.mlp": "gated_mlp"}
    for reason, word in zip(report.left.values(), ("LoRA", "activation", "hooks"), strict=True):
        assert word in reason
    assert "replaced 1 × model.layers.*.mlp: gated_mlp" in str(report)

    mlps[3].gate_proj = WithAdapter(64, 96)  # Added afterwards.
    assert kernels_run(lambda: model(ids))[1] == set()


def test_an_mlp_that_computes_more_is_left_alone():
    mlp = language_model("llama").model.layers[0].mlp
    scaled = type(
        "Scaled",
        (type(mlp),),
        {"forward": lambda self, x: 2 * type(self).__base__.forward(self, x)},
    )
    mlp.__class__ = scaled
    assert "does not compute" in solkern.accelerate(mlp).left[""]


class Clamping(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = (nn.Linear(64, 64) for _ in range(3))

    def forward(self, x):
        gate = self.gate_proj(x)
        gate.clamp_(max=0.1)
        return self.down_proj(F.silu(gate) * self.up_proj(x))


class ActivatingInPlace(Clamping):
    def __init__(self):
        super().__init__()
        self.other = nn.ReLU(inplace=True)

    def forward(self, x):
        gate = self.gate_proj(x)
        self.other(gate)
        return self.down_proj(F.silu(gate) * self.up_proj(x))


class Branching(Clamping):
    limit = None

    def forward(self, x):
        gate = self.gate_proj(x)
        if self.limit is not None:
            gate = gate.clamp(max=self.limit)
        return self.down_proj(F.silu(gate) * self.up_proj(x))


@pytest.mark.parametrize("kind", [Clamping, ActivatingInPlace])
def test_an_mlp_with_a_step_in_place_is_left_alone(kind):
    assert "does not compute" in solkern.accelerate(kind().eval()).left[""]


def test_an_mlp_that_takes_another_branch_falls_back():
    mlp, x = Branching().eval(), torch.randn(5, 64)
    report = solkern.accelerate(mlp)
    assert error(mlp(x), Branching.forward(mlp, x)) < 1e-5
    mlp.limit = 0.1
    assert torch.equal(mlp(x), Branching.forward(mlp, x))
    assert report.kernel_calls == {"": 1}
    assert report.fallbacks == {"": {"its limit has changed since solkern read it": 1}}


def test_every_activation_is_taken_or_left():
    mlp, x = language_model("llama").model.layers[0].mlp, 3 * torch.randn(5, 64)
    taken = set()
    for name in set(ACT2FN) - {"xielu"}:  # That one imports a package for GPUs.
        solkern.restore(mlp)
        mlp.act_fn = ACT2FN[name]
        expected = mlp(x)
        if solkern.accelerate(mlp).replaced:
            taken.add(name)
        assert error(mlp(x), expected) < 1e-5, name
    assert taken >= {"silu", "swish", "gelu", "gelu_new", "gelu_pytorch_tanh"}
    assert taken.isdisjoint({"prelu", "gelu_10", "quick_gelu"})


def test_the_report_says_which_calls_fell_back_and_why():
    model, ids = language_model("llama"), torch.randint(100, (1, 20))
    report = solkern.accelerate(model)
    model(ids)
    with torch.enable_grad():
        model(ids)
    assert str(report).splitlines() == [
        "replaced 2 × model.layers.*.mlp: gated_mlp",
        "fell back 2 × model.layers.*.mlp, in 2 of 4 calls: gradients are being recorded",
    ]


@pytest.mark.parametrize(
    ("hip", "problem", "reason"),
    [("6.4", "", "ROCm"), (None, "its compute capability must be 8.0 or later", "capability")],
)
@pytest.mark.parametrize("kind", ["qwen3_next", "mamba2", "deepseek_v3"])
def test_a_gpu_that_solkern_cannot_use_is_left_alone(kind, hip, problem, reason, monkeypatch):
    class OnGpu(nn.Parameter):
        is_cpu, is_cuda, device = False, True, torch.device("cuda", 0)

    model = language_model(kind).bfloat16()
    for parameter in model.parameters():
        parameter.__class__ = OnGpu
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(solkern._runtime, "_gpu_problems", {})
    monkeypatch.setattr(solkern._core, "cuda_problem", lambda index: problem)
    report = solkern.accelerate(model)
    assert report.replaced == {}
    assert any(reason in text for text in report.left.values())


def test_an_absent_gpu_has_a_reason():
    assert solkern._core.cuda_problem(999)


def test_eager_latent_attention_compiles_with_padding_and_a_static_cache():
    model, ids = language_model("deepseek_v3", num_hidden_layers=1), torch.randint(100, (2, 9))
    model.set_attn_implementation("eager")
    mask = (torch.arange(9) >= torch.tensor([[4], [0]])).long()

    def last_logits(step):
        cache = transformers.StaticCache(config=model.config, max_cache_len=12)
        model(ids[:, :-1], attention_mask=mask[:, :-1], past_key_values=cache)
        return step(ids[:, -1:], attention_mask=mask, past_key_values=cache).logits

    expected = last_logits(model)
    solkern.accelerate(model)
    assert (
        error(last_logits(torch.compile(model, fullgraph=True, backend="eager")), expected) < 1e-4
    )


def test_training_keeps_its_gradients():
    model, ids = language_model("mamba2"), torch.randint(100, (1, 20))
    assert "training" in next(iter(solkern.accelerate(model.train()).left.values()))
    assert solkern.accelerate(model.eval()).replaced
    with torch.enable_grad():
        model(ids, use_cache=False).logits.sum().backward()
    assert model.backbone.layers[0].mixer.A_log.grad.any()


@pytest.mark.parametrize("kind", ["qwen3_5_text", "mamba2"])
def test_an_accelerated_model_compiles(kind):
    model, ids = language_model(kind), torch.randint(100, (1, 20))
    expected = model(ids, use_cache=False).logits
    solkern.accelerate(model)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    compiled(ids, use_cache=False)
    actual, kernels = kernels_run(lambda: compiled(ids, use_cache=False).logits)
    assert kernels == LANGUAGE_MODELS[kind][1]
    assert error(actual, expected) < 1e-4


def test_a_unet_gives_the_same_noise():
    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(32, 64),
        layers_per_block=1,
        cross_attention_dim=48,
        attention_head_dim=2,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    ).eval()
    mask = torch.arange(7) < torch.tensor([[4], [7]])
    inputs = {
        "sample": torch.randn(2, 4, 16, 16),
        "timestep": 5,
        "encoder_hidden_states": torch.randn(2, 7, 48),
        "encoder_attention_mask": mask,
    }
    expected = unet(**inputs).sample
    assert len(solkern.accelerate(unet).replaced) == 4
    actual, kernels = kernels_run(lambda: unet(**inputs).sample)
    assert kernels == {"transformer_block"}
    assert error(actual, expected) < 1e-4


def test_every_replaced_block_of_a_video_unet_calls_the_kernel():
    unet = diffusers.UNet3DConditionModel(
        block_out_channels=(32, 32),
        layers_per_block=1,
        cross_attention_dim=48,
        attention_head_dim=16,
        down_block_types=("CrossAttnDownBlock3D", "DownBlock3D"),
        up_block_types=("UpBlock3D", "CrossAttnUpBlock3D"),
    ).eval()
    inputs = torch.randn(1, 4, 2, 8, 8), 5, torch.randn(1, 7, 48)
    expected = unet(*inputs).sample
    report = solkern.accelerate(unet)
    assert error(unet(*inputs).sample, expected) < 1e-4
    blocks = [name for name, kernel in report.replaced.items() if kernel == "transformer_block"]
    assert (len(blocks), len(report.left)) == (4, 5)
    assert [report.kernel_calls[name] for name in blocks] == [1] * 4


def test_unusual_blocks_are_left_alone():
    class Custom(AttnProcessor2_0):
        pass

    block = diffusion_block()
    assert "not gated" in solkern.accelerate(diffusion_block(activation_fn="gelu")).left[""]
    assert solkern.accelerate(block).replaced
    block.attn2.set_processor(Custom())
    assert kernels_run(lambda: block(**block_inputs()))[1] == set()
    assert "custom attention processor" in solkern.accelerate(block).left[""]


def test_a_pipeline_is_no_model():
    with pytest.raises(TypeError, match="pass its model"):
        solkern.accelerate(object())


def test_a_real_checkpoint_says_the_same():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        inputs = transformers.AutoTokenizer.from_pretrained(name)(
            "The three largest planets are, in order of their size,", return_tensors="pt"
        )
    except OSError as problem:
        pytest.skip(f"{name} cannot be had: {problem}")
    expected = generated_logits(model, inputs.input_ids, inputs.attention_mask)
    assert list(solkern.accelerate(model).replaced.values()).count("gated_mlp") == 30
    assert error(generated_logits(model, inputs.input_ids, inputs.attention_mask), expected) < 1e-4
    torch.set_float32_matmul_precision("high")
    # Real activations have outliers, which are what is hard for narrow operands.
    assert error(generated_logits(model, inputs.input_ids, inputs.attention_mask), expected) < 2e-3
