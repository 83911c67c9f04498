"""For each adapter, small models around one of its layers. Each takes one tensor."""

import torch
import transformers
from torch import nn

from small_models import diffusion_block, language_model


class OneLayer(nn.Module):
    tokens = 9

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def layer_inputs(self, x):
        """The layer's arguments, and its keywords."""
        return (x,), {}

    def forward(self, x):
        arguments, keywords = self.layer_inputs(x)
        return self.layer(*arguments, **keywords)


class Block(OneLayer):
    def __init__(self, **changes):
        super().__init__(diffusion_block(**changes))
        self.context = nn.Buffer(torch.randn(2, 7, 48))

    def layer_inputs(self, x):
        return (x,), {"encoder_hidden_states": self.context}


class Decoding(OneLayer):
    """A recurrent layer reads all tokens but the last, and then takes a step from its cache."""

    def __init__(self, model, layer):
        super().__init__(model.get_submodule(layer))
        self.config = model.config

    def forward(self, x):
        cache = transformers.DynamicCache(config=self.config)
        return torch.cat([self.layer(part, cache=cache) for part in (x[:, :-1], x[:, -1:])], 1)


class PastTokens:
    def __init__(self, latent, rotary):
        self.latent, self.rotary = latent, rotary

    def update(self, latent, rotary, *arguments, **keywords):
        return torch.cat([self.latent, latent], 2), torch.cat([self.rotary, rotary], 2)


class LatentAttention(OneLayer):
    """One token after five, of which the first sequence's first two are padding."""

    tokens = 1

    def __init__(self, attention):
        model = language_model("deepseek_v3")
        model.set_attn_implementation(attention)
        super().__init__(model.model.layers[0].self_attn)
        self.past = nn.Buffer(torch.randn(2, 1, 5, 576))
        self.angles = nn.Buffer(torch.rand(2, 1, 64))
        self.kept = nn.Buffer((torch.arange(6) >= torch.tensor([[2], [0]]))[:, None, None])

    def layer_inputs(self, x):
        mask = self.kept
        if self.layer.config._attn_implementation == "eager":
            mask = (~mask).to(self.past.dtype) * torch.finfo(self.past.dtype).min
        arguments = (x, (self.angles.cos(), self.angles.sin()), mask)
        return arguments, {"cache": PastTokens(*self.past.split([512, 64], -1))}

    def forward(self, x):
        output, weights = super().forward(x)
        return output if weights is None else torch.cat([output, weights.flatten(1)[:, None]], -1)


def layer_of(kind, layer, **changes):
    return OneLayer(language_model(kind, **changes).get_submodule(layer))


# The first of each adapter's meets every use, and the others all but the slow ones.
LAYERS = {
    "MlpAdapter": {
        "joint mlp": lambda: layer_of("phi3", "model.layers.0.mlp", hidden_act="gelu_pytorch_tanh"),
        "mlp": lambda: layer_of("llama", "model.layers.0.mlp"),
    },
    "BlockAdapter": {"block": Block, "swiglu block": lambda: Block(activation_fn="swiglu")},
    "DeltaRuleAdapter": {
        "delta rule": lambda: layer_of("qwen3_next", "model.layers.0.linear_attn"),
        "delta rule steps": lambda: Decoding(
            language_model("qwen3_5_text"), "model.layers.0.linear_attn"
        ),
    },
    "Mamba2Adapter": {
        "mamba": lambda: layer_of("mamba2", "backbone.layers.0.mixer"),
        "mamba steps": lambda: Decoding(language_model("mamba2"), "backbone.layers.0.mixer"),
    },
    "LatentAttentionAdapter": {
        "mla": lambda: LatentAttention("sdpa"),
        "eager mla": lambda: LatentAttention("eager"),
    },
}
