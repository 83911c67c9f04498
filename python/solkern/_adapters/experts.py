"""transformers' routed experts, on the CPU.

transformers chooses among its implementations of them through the model's shared configuration,
and has no way back for a call that one does not suit. So solkern registers none, but relies on
their contract: a class declares its layout, and each implementation computes the same from that.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .._activation import Activation
from .._layers import (
    Unsupported,
    defining_module,
    require,
    require_builtin_linear,
    require_kernel_inputs,
)
from .._ops import gated_experts
from .._report import Report
from .._torch_internals import parameters
from .products import ProductAdapter

_CONTRACT = "transformers.integrations.moe"
_LAYOUT = {
    "has_gate": (True, "its experts have no gate"),
    "has_bias": (False, "its experts have biases"),
    "is_transposed": (False, "its weights are transposed"),
    "is_concatenated": (True, "its gate and up rows alternate"),
    "has_post_expert_norm": (False, "a norm follows each expert"),
    "_is_expert_parallel": (False, "its experts are sharded"),
}
_OWN_IMPLEMENTATIONS = (None, "auto", "eager", "batched_mm", "grouped_mm")


class ExpertsAdapter(ProductAdapter):
    kernel = "gated_experts"

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        down = parameters(module).get("down_proj")
        return down is not None and down.ndim == 3

    def __init__(self, module: Any, report: Report, name: str) -> None:
        declares_layout = defining_module(type(module).forward) == _CONTRACT
        require(declares_layout, "its class does not use transformers' ExpertsInterface")
        self._require_plain_experts(module)
        self.activation = Activation.of(module, ("act_fn",))
        super().__init__(module, report, name)

    @staticmethod
    def _require_plain_experts(module: Any) -> None:
        attributes = module.__dict__
        for flag, (wanted, reason) in _LAYOUT.items():
            require(attributes.get(flag, wanted) == wanted, reason)
        is_plain_gate = defining_module(type(module)._apply_gate) == _CONTRACT
        require(is_plain_gate and "_apply_gate" not in attributes, "it has a gate of its own")
        is_own = module.config._experts_implementation in _OWN_IMPLEMENTATIONS
        require(is_own, "its experts_implementation is not one of transformers' own")

    def require_suitable_layer(self, module: Any) -> None:
        """Two tokens go through both paths, to the first expert and the last."""
        super().require_suitable_layer(module)
        weight = module.gate_up_proj
        generator = torch.Generator().manual_seed(0)
        x = torch.randn(2, weight.shape[2], generator=generator, device="cpu").to(weight.dtype)
        indices = torch.tensor([[0], [len(weight) - 1]], device="cpu")
        routing = (indices, torch.tensor([[0.75], [0.5]], dtype=weight.dtype, device="cpu"))
        with torch.no_grad():
            ours = self.forward(module, x, (x, *routing), {}).float()
            try:
                theirs = module.forward(x, *routing).float()
            except Exception as error:
                raise Unsupported(f"it fails on a probe: {error}") from error
        require(not (ours - theirs).norm() > 0.05 * theirs.norm(), "its result differs on a probe")

    def forward(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Tensor:
        self._require_plain_experts(module)
        require_builtin_linear()
        self.activation.require_unchanged(module)
        try:
            indices, weights = _routing(*arguments, **keywords)
        except TypeError:
            raise Unsupported("it has other arguments") from None
        gate_up, down = module.gate_up_proj, module.down_proj
        require_kernel_inputs((states, gate_up, down, indices, weights))
        # transformers' implementations disagree on what a negative index means.
        require(torch.compiler.is_compiling() or not (indices < 0).any(), "an index is negative")
        gate, up = gate_up.chunk(2, dim=1)
        return gated_experts.op(
            states, gate, up, down, indices, weights, self.activation.name, None
        )


def _routing(
    hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> tuple[Tensor, Tensor]:
    return top_k_index, top_k_weights
