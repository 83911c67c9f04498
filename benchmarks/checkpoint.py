"""Times a real checkpoint on the CPU: plain transformers, after `accelerate`, and llama.cpp.

    python benchmarks/checkpoint.py --llama-cpp llama.cpp/build/bin --gguf model-bf16.gguf

All take turns on the same threads. Decode follows the prompt, so its cache has 512 tokens.
"""

import argparse
import copy
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

import solkern

PROMPT, STEPS, TURNS = 512, 32, 7
TEXT = Path(__file__).parents[1] / "LICENSE"

Rates = tuple[float, float]  # Tokens a second, in prefill and in decode.


def rates_of_model(model: Any, ids: Tensor) -> Rates:
    cache = transformers.DynamicCache(config=model.config)
    started = time.perf_counter()
    model(ids[:, :PROMPT], cache=cache, logits_to_keep=1)
    prefilled = time.perf_counter()
    for token in ids[:, PROMPT : PROMPT + STEPS].split(1, dim=1):
        model(token, cache=cache)
    return PROMPT / (prefilled - started), STEPS / (time.perf_counter() - prefilled)


def rates_of_llama_cpp(folder: Path, gguf: Path) -> Rates:
    def rate(prompt: int, steps: int, depth: int) -> float:
        sizes = f"-p {prompt} -n {steps} -d {depth} -t {torch.get_num_threads()} -r 1 -o json"
        command = [str(folder / "llama-bench"), "-m", str(gguf), *sizes.split()]
        return json.loads(subprocess.check_output(command))[0]["avg_ts"]

    return rate(PROMPT, 0, 0), rate(0, STEPS, PROMPT)


def perplexity(model: Any, ids: Tensor) -> float:
    return model(ids[:, :PROMPT], labels=ids[:, :PROMPT]).loss.exp().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--llama-cpp", type=Path, metavar="FOLDER", help="it has llama-bench")
    parser.add_argument("--gguf", type=Path, metavar="FILE", help="the same weights, for llama.cpp")
    parser.add_argument("--json", type=Path, metavar="FILE", help="the gains, for chart.py")
    arguments = parser.parse_args()
    if (arguments.llama_cpp is None) != (arguments.gguf is None):
        parser.error("--llama-cpp and --gguf go together")
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(arguments.name)
    ids = tokenizer(" ".join(TEXT.read_text().split()), return_tensors="pt").input_ids
    plain: Any = transformers.AutoModelForCausalLM.from_pretrained(arguments.name).eval()
    models = {"transformers": plain, "in float32": copy.deepcopy(plain).float()}
    for name, model in list(models.items()):
        models[f"{name}, accelerated"] = copy.deepcopy(model)
        solkern.accelerate(models[f"{name}, accelerated"])
    notes = {name: f"{perplexity(model, ids):12.3f}" for name, model in models.items()}
    runs: dict[str, Callable[[], Rates]] = {
        name: partial(rates_of_model, model, ids) for name, model in models.items()
    }
    if arguments.gguf:
        runs["llama.cpp"] = partial(rates_of_llama_cpp, arguments.llama_cpp, arguments.gguf)
    turns = [{name: run() for name, run in runs.items()} for _ in range(TURNS)]
    print(f"{f'tokens a second, {plain.dtype}':32}{'prefill':>8}{'decode':>8}{'perplexity':>12}")
    rates = {name: [statistics.median(t[name][i] for t in turns) for i in (0, 1)] for name in runs}
    for name, (prefill, decode) in rates.items():
        print(f"{name:32}{prefill:8.0f}{decode:8.1f}{notes.get(name, '')}")
    if arguments.json:
        before, after = rates["transformers"], rates["transformers, accelerated"]
        rows = [
            {"name": f"{Path(arguments.name).name}, {phase}", "ratio": after[i] / before[i]}
            for i, phase in enumerate(("prefill", "decode"))
        ]
        arguments.json.write_text(json.dumps({"problems": [], "models": rows}))


if __name__ == "__main__":
    with torch.inference_mode():
        main()
