"""Every causal language model of the installed transformers gives the same logits after
`accelerate`. This also writes the table in docs/models.md."""

import re
from pathlib import Path

import pytest
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import solkern
from formulas import error
from small_models import generated_logits
from tiny_configs import tiny_model

PAGE = Path(__file__).parents[2] / "docs/models.md"
HEADING = "## Architectures\n"
# Each of these must reach this kernel.
PROMISED = {
    "gated_delta_rule": "qwen3_next qwen3_5_text qwen3_5_moe_text qwen4_text olmo_hybrid",
    "ssd_scan": "mamba2 nemotron_h granitemoehybrid bamba falcon_h1 zamba2",
    "mla_decode": "deepseek_v2 deepseek_v3 glm4_moe_lite longcat_flash kimi_linear minicpm3",
    "causal_conv1d": "lfm2",
    "gated_mlp": "llama lfm2",
}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def logits_of(model):
    """Of a padded batch of prompts, and of the steps after it."""
    ids = torch.randint(3, 100, (2, 13), generator=torch.Generator().manual_seed(0))
    mask = (torch.arange(13) >= torch.tensor([[3], [0]])).long()
    torch.manual_seed(0)
    logits = [model(ids, attention_mask=mask).logits[:, 3:], generated_logits(model, ids, mask)]
    return [each.nan_to_num(neginf=0.0, nan=torch.nan) for each in logits]


def outcome_of(model, report):
    """The kernels that ran, and the layers that none of them served."""
    kernels, left = set(), set()
    reasons = dict(report.left)
    for name, kernel in report.replaced.items():
        if kernel == "linear":  # Which layers get it depends on the sizes alone.
            continue
        if report.kernel_calls[name]:
            kernels.add(re.sub(r"\b\w+_\w+\b", r"`\g<0>`", re.split("[,:]", kernel)[0]))
        elif name in report.fallbacks:
            reasons[name] = next(reversed(report.fallbacks[name]))
    for name, reason in reasons.items():
        layer = model.get_submodule(name)
        if not isinstance(layer, torch.nn.Linear):
            left.add(f"`{type(layer).__name__}`: {reason}")
    return ", ".join(sorted(kernels)) or "None", "<br>".join(sorted(left))


def table_of(outcomes, unbuilt):
    rows = {}
    for kind, outcome in outcomes.items():
        rows.setdefault(outcome, []).append(kind)
    lines = [
        f"Of the {len(outcomes) + len(unbuilt)} causal language models in transformers "
        f"{transformers.__version__}, {len(outcomes)} run from a tiny configuration.",
        "",
        "| Model types | Kernels that ran, beside `linear` | Left, and why |",
        "| --- | --- | --- |",
    ]
    for (kernels, left), kinds in sorted(rows.items(), key=lambda row: (bool(row[0][1]), row[1])):
        lines.append(f"| {', '.join(kinds)} | {kernels} | {left} |")
    return "\n".join([*lines, "", f"The others were not tried: {', '.join(unbuilt)}.", ""])


def test_every_architecture_gives_the_same_logits(subtests, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # Some ask for kernels.
    outcomes, unbuilt = {}, []
    for kind in sorted(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES):
        torch.manual_seed(0)
        try:
            model = tiny_model(kind)
            expected = logits_of(model)
        except Exception:
            unbuilt.append(kind)
            continue
        with subtests.test(kind):
            report = solkern.accelerate(model)
            for ours, theirs in zip(logits_of(model), expected, strict=True):
                assert error(ours, theirs) < 1e-4
            outcomes[kind] = outcome_of(model, report)
    for kernel, kinds in PROMISED.items():
        assert [kind for kind in kinds.split() if kernel not in outcomes.get(kind, [""])[0]] == []
    assert len(outcomes) + len(unbuilt) == len(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
    PAGE.write_text(f"{PAGE.read_text().split(HEADING)[0]}{HEADING}\n{table_of(outcomes, unbuilt)}")
