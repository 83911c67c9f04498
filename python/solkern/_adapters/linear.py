"""Plain linear layers, on the CPU."""

from typing import Any

from torch import Tensor, nn

from .._layers import LINEAR_FORWARD, Unsupported, require_kernel_inputs, weight_and_bias
from .._ops import linear
from .._report import Report
from .._torch_internals import parameters
from .products import ProductAdapter, require_faster

# A smaller layer takes PyTorch about as long as solkern's checks would.
_FEWEST_WEIGHTS = 2**16


class LinearAdapter(ProductAdapter):
    kernel = "linear"
    is_looked_up_by_class = True  # By whoever patches all linear layers through one of them.
    is_looked_up_by_type = True  # By torch's quantisation.

    @staticmethod
    def is_for(module: nn.Module) -> bool:
        weight = parameters(module).get("weight") if type(module) is nn.Linear else None
        return weight is not None and not weight.is_cuda and weight.numel() >= _FEWEST_WEIGHTS

    def __init__(self, module: nn.Module, report: Report, name: str) -> None:
        if nn.Linear.forward is not LINEAR_FORWARD:
            raise Unsupported("its class's forward has been replaced")
        super().__init__(module, report, name)

    def require_suitable_layer(self, module: Any) -> None:
        weight_and_bias(module)
        super().require_suitable_layer(module)

    def forward(
        self, module: Any, states: Tensor, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Tensor:
        weight, bias = weight_and_bias(module)
        if len(arguments) + len(keywords) != 1:
            raise Unsupported("it has more arguments")
        if weight.dtype is not states.dtype or (
            bias is not None and bias.dtype is not weight.dtype
        ):
            raise Unsupported("its dtypes differ")
        require_kernel_inputs((states, weight, bias))
        require_faster(states, weight)
        return linear.op(states, weight, bias, None)
