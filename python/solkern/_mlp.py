"""Recognises a gated MLP by what its forward computes, since many alike ones compute more."""

from dataclasses import dataclass

from torch import Tensor, nn

from ._activation import Activation
from ._attributes import SeenAttribute, look_up
from ._layers import Unsupported, WeightAndBias, half_of, is_projection, read_linear, require
from ._torch_internals import children
from ._tracing import Formula, Trace, trace

_NOT_GATED = "it does not compute down(activation(gate(x)) * up(x))"
_GATE_NAMES = ("gate_proj", "gate_up_proj", "input_linear")
_DOWN_NAMES = ("down_proj", "output_linear")

Path = tuple[str, ...]


@dataclass(frozen=True)
class Projection:
    layer: Path
    half: int | None = None  # Of a joint weight.

    @staticmethod
    def parse(formula: Formula) -> "Projection":
        match formula:
            case ("call", layer, "x"):
                return Projection(layer)
            case ("half", half, ("call", layer, "x")):
                return Projection(layer, half)
        raise Unsupported(_NOT_GATED)

    def read(self, module: nn.Module) -> WeightAndBias:
        whole = read_linear(look_up(module, self.layer))
        return whole if self.half is None else half_of(whole, self.half)


@dataclass(frozen=True)
class MlpPlan:
    projections: tuple[Projection, Projection, Projection]  # Gate, up and down.
    activation: Activation
    other_attributes: tuple[SeenAttribute, ...]  # What else forward read, as for a branch.

    @staticmethod
    def of(module: nn.Module) -> "MlpPlan":
        try:
            found = trace(module)
        except Exception as error:
            raise Unsupported(_NOT_GATED) from error
        match found.result:
            case ("call", down, ("mul", first, second)):
                for activated, up in ((first, second), (second, first)):
                    match activated:
                        case ("call", layer, tuple() as gate):
                            return MlpPlan._from_parts(module, found, gate, layer, up, down)
                        case ("silu", gate):
                            return MlpPlan._from_parts(module, found, gate, None, up, down)
        raise Unsupported(_NOT_GATED)

    @staticmethod
    def _from_parts(
        module: nn.Module, found: Trace, gate: Formula, layer: Path | None, up: Formula, down: Path
    ) -> "MlpPlan":
        projections = (Projection.parse(gate), Projection.parse(up), Projection(down))
        # A step that the result does not use may still change a tensor in place.
        is_joint = projections[0].half is not None
        require(gate != up and len(found.steps) == 5 + is_joint, _NOT_GATED)
        layers = {layer, *(projection.layer for projection in projections)}
        return MlpPlan(
            projections,
            Activation("silu") if layer is None else Activation.of(module, layer),
            tuple(seen for seen in found.attributes if seen.path not in layers),
        )

    def read(self, module: nn.Module) -> tuple[list[Tensor], list[Tensor | None]]:
        """The weights and biases as they are at this moment."""
        self.activation.require_unchanged(module)
        gate, up, down = [projection.read(module) for projection in self.projections]
        require(gate[0].shape == up[0].shape, _NOT_GATED)
        return [gate[0], up[0], down[0]], [gate[1], up[1], down[1]]


def looks_like_gated_mlp(module: nn.Module) -> bool:
    """By the sizes of its projections. Where they leave a doubt, by their names or its formula."""
    layers = children(module)
    sizes = [
        (each.in_features, each.out_features) for each in layers.values() if is_projection(each)
    ]
    if len(sizes) > 3:
        return False
    if all(any(name in layers for name in names) for names in (_GATE_NAMES, _DOWN_NAMES)):
        return True
    if len(sizes) < 2:
        return False
    for index, (hidden, width) in enumerate(sizes):
        others = sizes[:index] + sizes[index + 1 :]
        is_gated = others in ([(width, hidden)] * 2, [(width, 2 * hidden)])
        if is_gated and hidden > width:  # The projections of attention are square.
            return True
    try:
        MlpPlan.of(module)
    except Unsupported:
        return False
    return True
