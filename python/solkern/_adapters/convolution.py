"""transformers' layers that start with a short causal convolution, and keep its state."""

import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._layers import defining_module, require, require_kernel_inputs
from .._ops.causal_conv1d import causal_conv1d_fn, causal_conv1d_update
from .._report import Report
from .._torch_internals import children, constant_in_compiled_code
from .gated_norm import BLOCK_ELEMENTS, GatedNorms
from .probe import Draw, input_width
from .rebinding import Replacement
from .rebound_adapter import ReboundAdapter, calls_any, in_place_of

_HAS_RIVAL = importlib.util.find_spec("causal_conv1d") is not None
_LARGEST_WIDTH = 4
_PROBED_STATES = 4  # Some layers have several convolutions, each with a state.


def require_unpacked(others: dict[str, object]) -> None:
    """The layer's convolution would run across packed sequences, so transformers refuses them
    unless it has other packages for the whole layer. It ignores any other unknown keyword."""
    is_packed = others.get("cu_seqlens") is not None or others.get("seq_idx") is not None
    require(not is_packed, "its sequences are packed")


@constant_in_compiled_code
def is_unpatched_silu(activation: str) -> bool:
    """transformers' convolution looks its activation up by name."""
    kind: Any = dict.get(sys.modules["transformers.activations"].ACT2FN, activation)
    is_silu = getattr(kind, "__name__", "") in ("SiLU", "SiLUActivation")
    return is_silu and defining_module(kind.forward) == kind.__module__


def _require_convolvable(activation: str | None, x: Tensor, *others: Tensor | None) -> None:
    require(activation is None or is_unpatched_silu(activation), "its activation is not SiLU")
    require_kernel_inputs([x, *others])
    require(x.is_cpu or not _HAS_RIVAL, "it is not shown to be faster than causal_conv1d")
    require(F.conv1d is torch.conv1d, "torch's conv1d is patched")
    require(x.ndim == 3 and x.shape[2] > 0, "it has no tokens")


def _convolve(
    hidden_states: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: Any = None,
    dilation: int = 1,
    **others: object,
) -> Tensor:
    require_unpacked(others)
    _require_convolvable(activation, hidden_states, weight, bias)
    require(dilation == 1, "its convolution is dilated")
    return causal_conv1d_fn(hidden_states, weight, bias, activation=activation)


def _update(
    hidden_states: Tensor,
    conv_state: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: Any = None,
) -> Tensor:
    _require_convolvable(activation, hidden_states, conv_state, weight, bias)
    return causal_conv1d_update(hidden_states, conv_state, weight, bias, activation)


def convolution_names(is_reported: bool) -> Mapping[str, Replacement]:
    return {
        "causal_conv1d_fn": in_place_of(_convolve, is_reported),
        "causal_conv1d_update": in_place_of(_update, is_reported),
    }


def has_causal_convolution(module: nn.Module) -> bool:
    return any(
        isinstance(child, nn.Conv1d)
        and child.groups == child.in_channels > 1
        and 1 < child.kernel_size[0] <= _LARGEST_WIDTH
        and child.padding == (child.kernel_size[0] - 1,)
        for child in children(module).values()
    )


def _decode(forward: Callable[..., Any], layer: Any, draw: Draw) -> list[Tensor | None]:
    """A padded prompt without a cache. Then, with one, a prompt, more tokens and two steps."""
    vars(layer).update(layer_idx=0, chunk_size=4)
    width, parameters = input_width(layer), inspect.signature(layer.forward).parameters
    keywords: dict[str, Any] = {}
    if "attention_mask" in parameters:
        keywords["attention_mask"] = torch.arange(6) >= torch.tensor([[2], [0]])
    results = [forward(layer, draw(2, 6, width), **keywords)]
    if "cache" not in parameters:  # An older transformers. No step is then in place.
        return results

    from transformers.cache_utils import Cache, LinearAttentionLayer

    states = LinearAttentionLayer(number_of_states=_PROBED_STATES)
    cache = Cache(layers=[states])
    results += [forward(layer, draw(2, tokens, width), cache=cache) for tokens in (5, 2, 1, 1)]
    results += [*states.conv_states.values(), *states.recurrent_states.values()]
    return [*results, states.cumulative_length_linear.float()]


class StatefulAdapter(ReboundAdapter):
    """For the layers whose cache holds states of a fixed size."""

    def __init__(self, module: nn.Module, report: Report, name: str) -> None:
        self._norms = GatedNorms(module)
        self._block_elements = 1  # So that the probe's few tokens make several blocks.
        super().__init__(module, report, name)
        self._block_elements = BLOCK_ELEMENTS

    def probe(self, module: nn.Module) -> Any:
        self.require_passes(module, _decode)

    def run(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        if states.is_cpu and states.numel() > self._block_elements:
            module = self._norms.in_blocks(module, self._block_elements)
        return super().run(module, states, arguments, keywords)


class ConvolutionAdapter(StatefulAdapter):
    kernel = "causal_conv1d"
    names = convolution_names(is_reported=True)

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        return calls_any(module, ConvolutionAdapter.names) or has_causal_convolution(module)

    def __init__(self, module: nn.Module, report: Report, name: str) -> None:
        super().__init__(module, report, name)
        if any(key.endswith("A_log") for key, _ in module.named_parameters()):
            self.kernel = (
                "causal_conv1d alone: its recurrence has a decay for each channel, "
                "and solkern's have one for each head"
            )
