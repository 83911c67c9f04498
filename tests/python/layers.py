"""For each adapter, small models around one of its layers. Each takes one tensor."""

import torch
import transformers
from diffusers.models.attention_processor import FusedAttnProcessor2_0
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


def fused_block():
    """Its separate projections no longer count."""
    block = Block(attention_bias=True)
    for attention in (block.layer.attn1, block.layer.attn2):
        attention.fuse_projections()
        attention.set_processor(FusedAttnProcessor2_0())
        attention.to_k.weight.zero_()
    return block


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


class LatentAttentionPrompt(LatentAttention):
    """A prompt of three tokens, beside the one token."""

    def forward(self, x):
        angles = self.angles.expand(-1, 3, -1)
        prompt = torch.cat([x, x.flip(-1), x.roll(1, -1)], 1)
        output, _ = self.layer(prompt, (angles.cos(), angles.sin()), None)
        return torch.cat([output, super().forward(x)], 1)


class Experts(OneLayer):
    def __init__(self, implementation):
        model = language_model("qwen3_next", num_experts=4)
        model.set_experts_implementation(implementation)
        super().__init__(model.model.layers[0].mlp.experts)
        self.scores = nn.Buffer(torch.rand(2 * self.tokens, 4))

    def layer_inputs(self, x):
        weights, chosen = self.scores.topk(2)
        return (x.flatten(0, 1), chosen, weights), {}

    def forward(self, x):
        return super().forward(x).view_as(x)


def layer_of(kind, layer, **changes):
    return OneLayer(language_model(kind, **changes).get_submodule(layer))


# The first of each adapter's meets every use, and the others all but the slow ones.
LAYERS = {
    "MlpAdapter": {
        "joint mlp": lambda: layer_of("phi3", "model.layers.0.mlp", hidden_act="gelu_pytorch_tanh"),
        "mlp": lambda: layer_of("llama", "model.layers.0.mlp"),
    },
    "LinearAdapter": {"linear": lambda: OneLayer(nn.Linear(64, 1024))},
    "ExpertsAdapter": {
        "experts": lambda: Experts("grouped_mm"),
        "eager experts": lambda: Experts("eager"),
    },
    "BlockAdapter": {
        "block": Block,
        "swiglu block": lambda: Block(activation_fn="swiglu"),
        "fused block": fused_block,
    },
    "DeltaRuleAdapter": {
        "delta rule": lambda: layer_of("qwen3_next", "model.layers.0.linear_attn"),
        "delta rule steps": lambda: Decoding(
            language_model("qwen3_5_text"), "model.layers.0.linear_attn"
        ),
        "joint delta rule steps": lambda: Decoding(
            language_model("qwen3_next"), "model.layers.0.linear_attn"
        ),
    },
    "Mamba2Adapter": {
        "mamba": lambda: layer_of("mamba2", "backbone.layers.0.mixer"),
        "mamba steps": lambda: Decoding(language_model("mamba2"), "backbone.layers.0.mixer"),
    },
    "ConvolutionAdapter": {
        "convolution steps": lambda: Decoding(language_model("lfm2"), "model.layers.0.conv"),
    },
    "LatentAttentionAdapter": {
        "mla": lambda: LatentAttention("sdpa"),
        "eager mla": lambda: LatentAttention("eager"),
        "mla prompt": lambda: LatentAttentionPrompt("sdpa"),
    },
}
