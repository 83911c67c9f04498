"""Things that people do with a model. Each takes a model from layers.py and its input, and returns
what the user would see. test_every_use.py runs each before and after `accelerate`."""

import copy
import gc
import inspect
import pickle
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import torch
import torch.nn.functional as F
import transformers
from diffusers.hooks import LayerSkipConfig, apply_layer_skip
from torch import nn
from torch.autograd import forward_ad
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.nn.utils import parametrize, prune
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode


@dataclass
class Use:
    run: Callable
    keeps_kernel: bool = False  # The kernel must still run.
    is_counted: bool = True  # The report must know whether it ran.
    is_slow: bool = False
    may_only_work_afterwards: bool = False  # The plain layer fails by accident, not by refusing.
    tolerance: float = 1e-4
    on_plain_model: Callable | None = None  # A quicker way to the same result.


USES = {}


def use(**options):
    def add(run):
        USES[run.__name__] = Use(run, **options)
        return run

    return add


def sublayers(model, kind=nn.Module):
    return [
        (name, module)
        for name, module in model.layer.named_modules()
        if name and isinstance(module, kind) and not isinstance(module, nn.ModuleList)
    ]


def doubled(function):
    def twice(*arguments, **keywords):
        result = function(*arguments, **keywords)
        return 2 * result if isinstance(result, torch.Tensor) else (2 * result[0], *result[1:])

    return twice


# Calls


@use(keeps_kernel=True)
def call(model, x):
    return model(x)


@use(keeps_kernel=True)
def inference_mode(model, x):
    with torch.inference_mode():
        return model(x)


@use(keeps_kernel=True)
def default_device(model, x):
    with torch.device("cpu"):
        return model(x)


@use(keeps_kernel=True)
def strided_input(model, x):
    return model(x.mT.contiguous().mT)


@use(keeps_kernel=True)
def keywords_only(model, x):
    arguments, keywords = model.layer_inputs(x)
    names = inspect.signature(model.layer.forward).parameters
    return list(names), model.layer.forward(**dict(zip(names, arguments, strict=False)), **keywords)


@use()
def many_axes(model, x):
    return model(x[:, None, None, None, None])


@use()
def jagged_input(model, x):
    return model(torch.nested.nested_tensor([x[0], x[1, :1]], layout=torch.jagged)).values()


@use()
def nested_input(model, x):
    return model(torch.nested.nested_tensor([x[0], x[1, :1]])).unbind()


class Tagged(torch.Tensor):
    pass


@use()
def subclass_input(model, x):
    output = model(x.as_subclass(Tagged))
    return type(output), output.as_subclass(torch.Tensor)


@use()
def packed_sequences(model, x):
    arguments, keywords = model.layer_inputs(x[:1])
    starts = torch.tensor([0, 4, x.shape[1]], dtype=torch.int32)
    keywords |= {"cu_seq_lens_q": starts, "cu_seq_lens_k": starts}
    return model.layer(*arguments, **keywords)


@use()
def marked_sequences(model, x):
    arguments, keywords = model.layer_inputs(x)
    return model.layer(*arguments, **keywords, seq_idx=torch.arange(x.shape[1]).expand(2, -1) // 4)


@use()
def position_bias(model, x):
    arguments, keywords = model.layer_inputs(x)
    return model.layer(*arguments, **keywords, position_bias=torch.randn(2, 4, 1, 6))


@use(tolerance=1e-3)
def every_key_masked(model, x):
    arguments, keywords = model.layer_inputs(x)
    results = []
    for dropped in (-1e4, torch.finfo(x.dtype).min, -torch.inf):
        mask = torch.tensor([[0, 0, 0, 1, 1, 1, 1], [1] * 7]).bool()[:, None]
        mask = torch.where(mask, dropped, 0.0)
        results.append(model.layer(*arguments, **keywords, encoder_attention_mask=mask))
    return results


@use()
def no_tokens(model, x):
    return model(x[:, :0])


@use(may_only_work_afterwards=True)
def no_sequences(model, x):
    return model(x[:0])


# Caches


def new_cache(model, kind=transformers.DynamicCache):
    return kind(config=model.config)


def states_in(cache):
    layer = cache.layers[0]
    states = [*layer.conv_states.values(), *layer.recurrent_states.values()]
    return [state.clone() for state in states if state is not None], layer.cumulative_length_linear


@use(keeps_kernel=True)
def tokens_in_pieces(model, x):
    cache = new_cache(model)
    return [
        (model.layer(part, cache=cache), states_in(cache)) for part in x.split([1, 1, 5, 1, 1], 1)
    ]


@use(keeps_kernel=True)
def masked_step(model, x):
    cache = new_cache(model)
    model.layer(x, cache=cache)
    mask = torch.tensor([[False], [True]])
    return model.layer(x[:, :1], cache=cache, attention_mask=mask), states_in(cache)


@use(keeps_kernel=True, is_counted=False)  # A call with drafts runs the kernel once for each.
def rejected_drafts(model, x):
    cache = new_cache(model)
    model.layer(x[:, :4], cache=cache)
    cache.activate_past_recording(recurrent_states_to_keep=3)
    drafts = [model.layer(part, cache=cache) for part in x[:, 4:].split([1, 1, 3], 1)]
    cache.layers[0].crop(-4)
    return drafts, model.layer(x[:, :1], cache=cache)


class CacheWithHistory(transformers.DynamicCache):
    def update_recurrent_state(self, *arguments, **keywords):
        self.before = states_in(self)
        return super().update_recurrent_state(*arguments, **keywords)


@use(keeps_kernel=True)
def own_cache(model, x):
    cache = new_cache(model, CacheWithHistory)
    return [model.layer(part, cache=cache) for part in x.split([8, 1], 1)], cache.before


# Dtypes and precision


@use()
def float64(model, x):
    return model.double()(x.double())


@use(tolerance=5e-3)
def float16(model, x):
    return model.half()(x.half())


@use(tolerance=3e-2)
def bfloat16(model, x):
    return model.bfloat16()(x.bfloat16())


@use(tolerance=1e-2)
def float16_with_a_large_convolution(model, x):
    model.layer.conv1d.weight *= 200
    return model.half()(x.half())


@use()
def autocast(model, x):
    with torch.autocast("cpu"):
        return model(x)


@use(keeps_kernel=True, tolerance=5e-6)
def tf32_for_cuda(model, x):
    torch.backends.cuda.matmul.allow_tf32 = True
    return model(x)


# Edits


@use(keeps_kernel=True)
def edited_weights(model, x):
    model(x)
    for parameter in model.parameters():
        parameter.data.mul_(1.1)
    return model(x)


@use(keeps_kernel=True)
def fused_optimizer_step(model, x):
    model(x)
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    torch.optim.AdamW(model.parameters(), lr=0.01, fused=True).step()
    return model(x)


@use(keeps_kernel=True)
def other_weights(model, x):
    weights = {name: 1.1 * weight for name, weight in model.named_parameters()}
    return torch.func.functional_call(model, weights, x)


class Doubling(nn.Module):
    def forward(self, x):
        return 2 * x


def each_replaced(model, x, kind, replacement):
    results = []
    for name, module in sublayers(model, kind):
        if (new := replacement(module)) is not None:
            model.layer.set_submodule(name, new)
            results.append(model(x))
            model.layer.set_submodule(name, module)
    return results


@use()
def other_activation(model, x):
    def replacement(module):
        is_activation = type(module).__name__ in ("SiLU", "SiLUActivation", "GELUTanh", "Dropout")
        return nn.ReLU() if is_activation else None

    return each_replaced(model, x, nn.Module, replacement)


@use()
def activation_with_other_settings(model, x):
    model.layer.activation_fn.act = F.relu
    return model(x)


@use()
def convolution_with_another_activation(model, x):
    assert model.layer.activation == "silu"
    model.layer.activation = "relu"
    return model(x)


@use()
def linear_with_a_wrapper(model, x):
    return each_replaced(model, x, nn.Linear, lambda linear: nn.Sequential(linear, Doubling()))


@use()
def parametrized_weights(model, x):
    def replacement(linear):
        return parametrize.register_parametrization(copy.deepcopy(linear), "weight", Doubling())

    return each_replaced(model, x, nn.Linear, replacement)


@use()
def pruned_weights(model, x):
    def replacement(linear):
        pruned = prune.l1_unstructured(copy.deepcopy(linear), "weight", 0.5)
        pruned.weight_orig *= 2
        return pruned

    return each_replaced(model, x, nn.Linear, replacement)


@use()
def sparse_weights(model, x):
    def replacement(linear):
        sparse = copy.deepcopy(linear)
        sparse.weight = nn.Parameter(linear.weight.to_sparse_csr())
        return sparse

    return each_replaced(model, x, nn.Linear, replacement)


@use(is_counted=False)
def quantised_dynamically(model, x):
    from torch.ao.quantization import quantize_dynamic

    quantised = quantize_dynamic(model, {nn.Linear}, torch.qint8)
    return [type(module).__module__ for module in quantised.modules()]


@use()
def training_mode(model, x):
    for _, dropout in sublayers(model, nn.Dropout):
        dropout.p = 0.5
    return model.train()(x)


# Hooks and patches


@use()
def hook_on_each_sublayer(model, x):
    results = []
    for _, module in [("", model.layer), *sublayers(model)]:
        with module.register_forward_hook(doubled(lambda module, inputs, output: output)):
            results.append(model(x))
        with module.register_forward_pre_hook(lambda _, inputs: (2 * inputs[0], *inputs[1:])):
            results.append(model(x))
    return results


@use()
def hooks_on_all_modules(model, x):
    seen = []
    with register_module_forward_hook(lambda module, *_: seen.append(type(module).__name__)):
        model(x)
    with register_module_forward_pre_hook(lambda module, _: seen.append(type(module).__name__)):
        return model(x), seen


@use()
def patched_methods(model, x):
    results = []
    for _, module in [("", model.layer), *sublayers(model)]:
        for owner in (module, module.__class__):
            for name in sorted(
                {"forward", "gelu", "expand_kv", "fix_query_key_value_ordering"} & set(dir(owner))
            ):
                with mock.patch.object(owner, name, doubled(getattr(owner, name))):
                    results.append(model(x))
    return results


@use()
def patched_functions(model, x):
    results, file = [], sys.modules[type(model.layer).__module__]
    names = ("causal_conv1d_forward", "causal_conv1d_fn", "apply_rotary_pos_emb_interleave")
    names += ("torch_chunk_gated_delta_rule", "mamba2_chunk_scan", "eager_attention_forward")
    names += ("causal_conv1d_update", "torch_recurrent_gated_delta_rule", "mamba2_scan_forward")
    names += ("mamba2_selective_state_update", "apply_mask_to_padding_states")
    patches = [(file, name) for name in names if hasattr(file, name)]
    for owner, name in [
        *patches,
        (F, "linear"),
        (F, "conv1d"),
        (F, "scaled_dot_product_attention"),
    ]:
        with mock.patch.object(owner, name, doubled(getattr(owner, name))):
            results.append(model(x))
    return results


@use()
def subclassed_again(model, x):
    """As torch's fully_shard does to a layer."""
    mixin = type("Mixin", (), {})
    model.layer.__class__ = type("Mixed", (mixin, type(model.layer)), {})
    clone = copy.deepcopy(model)
    return model(x), clone(x), isinstance(clone.layer, mixin)


@use()
def counting_flops(model, x):
    with FlopCounterMode(display=False) as counter:
        model.requires_grad_(False)(x)
    return counter.get_total_flops()


class DoublingLinears(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        return (doubled(function) if function is F.linear else function)(
            *arguments, **keywords or {}
        )


@use()
def function_mode(model, x):
    with DoublingLinears():
        return model(x)


@use()
def description(model, x):
    return type(model.layer).__name__, repr(model), list(model.state_dict())


@use()
def skipped_by_diffusers(model, x):
    model.blocks = nn.ModuleList([model.layer])
    apply_layer_skip(model, LayerSkipConfig(indices=[0], fqn="blocks"))
    return model(x)


# Derivatives and transforms


@use()
def gradient_of_each_parameter(model, x):
    gradients = []
    for parameter in list(model.requires_grad_(False).parameters()):
        with torch.enable_grad():
            parameter.requires_grad_()
            gradients += torch.autograd.grad(model(x).square().sum(), parameter)
            parameter.requires_grad_(False)
    return gradients


@use()
def gradient_of_inputs(model, x):
    gradients = []
    for tensor in (x, *(t for t in model.requires_grad_(False).buffers() if t.is_floating_point())):
        with torch.enable_grad():
            tensor.requires_grad_()
            gradients += torch.autograd.grad(model(x).square().sum(), tensor)
            tensor.requires_grad_(False)
    return gradients


@use(keeps_kernel=True)
def frozen_weights_with_gradients_on(model, x):
    with torch.enable_grad():
        return model.requires_grad_(False)(x)


def with_derivable_attention():
    return torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)


@use()
def jvp(model, x):
    with with_derivable_attention():
        return torch.func.jvp(model.requires_grad_(False), (x,), (torch.randn_like(x),))


@use()
def dual_tensor(model, x):
    with with_derivable_attention(), forward_ad.dual_level():
        output = model(forward_ad.make_dual(x, torch.randn_like(x)))
        return tuple(forward_ad.unpack_dual(output))


@use()
def vmap(model, x):
    return torch.vmap(model)(torch.stack([x, 2 * x]))


@use()
def functionalize(model, x):
    return torch.func.functionalize(model)(x)


# Tracing and compiling


@use(is_counted=False, is_slow=True, keeps_kernel=True, on_plain_model=call)
def compiled(model, x):
    return torch.compile(model, fullgraph=True, backend="eager")(x)


def exportable(model, x):
    """The layer alone, where its arguments are all tensors."""
    arguments, keywords = model.layer_inputs(x)
    return (model, (x,), {}) if "cache" in keywords else (model.layer, arguments, keywords)


def unexported(model, x):
    module, arguments, keywords = exportable(model, x)
    return module(*arguments, **keywords)


@use(is_counted=False, is_slow=True, keeps_kernel=True, on_plain_model=unexported)
def exported(model, x):
    module, arguments, keywords = exportable(model, x)
    return torch.export.export(module, arguments, keywords).module()(*arguments, **keywords)


@use()
def fx_trace(model, x):
    return torch.fx.symbolic_trace(model.layer)(x)


if hasattr(torch.jit, "trace"):  # TorchScript is only in older versions of torch.

    @use(is_slow=True, on_plain_model=call)
    def jit_trace(model, x):
        return torch.jit.trace(model, x, check_trace=False)(x)

    @use()
    def jit_script(model, x):
        return torch.jit.script(nn.Sequential(model.layer))(x)


# Copies and lifetime


def with_other_weights(model):
    for parameter in model.parameters():
        parameter *= 1.1
    return model


@use(is_counted=False, keeps_kernel=True)
def deep_copy(model, x):
    return with_other_weights(copy.deepcopy(model))(x)


@use(is_counted=False, keeps_kernel=True)
def pickled(model, x):
    return with_other_weights(pickle.loads(pickle.dumps(model)))(x)


@use(is_counted=False, keeps_kernel=True)
def shallow_copy(model, x):
    original = model.layer
    model.layer = copy.copy(original)
    original.training = True
    return model(x)


def replica_of(module):
    """What nn.DataParallel makes for each GPU, but with other weights."""
    replica = module._replicate_for_data_parallel()
    for name, child in module.named_children():
        setattr(replica, name, replica_of(child))
    for name, parameter in module._parameters.items():
        setattr(replica, name, None if parameter is None else 1.1 * parameter)
    return replica


@use(keeps_kernel=True)
def data_parallel_replica(model, x):
    return replica_of(model)(x)


@use()
def gradient_through_a_replica(model, x):
    with torch.enable_grad():
        return torch.autograd.grad(replica_of(model)(x).square().sum(), list(model.parameters()))


@use(keeps_kernel=True)
def deleted(model, x):
    gc.disable()
    try:
        model(x)
        model.train()(x)  # This one falls back.
        weights = [weakref.ref(parameter) for parameter in model.parameters()]
        del model.layer
        return [weight() is None for weight in weights]
    finally:
        gc.enable()
