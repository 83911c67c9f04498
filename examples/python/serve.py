"""A small continuous-batching loop, with state pools, a paged cache, chunked prefill and drafts.

The model is a convolution, a delta rule, a Mamba-2 layer and latent attention, side by side, on
given projections. Drafts are the true next tokens up to a random point, and noise after it.
At the end, each request's outputs are compared with those of running it alone.

    python examples/python/serve.py [--device cuda]
"""

import argparse
import random
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

import solkern

HEADS, SIZE, LATENT, ROTARY = 2, 64, 256, 32
CHANNELS = 3 * HEADS * SIZE  # q, k and v
WIDTHS = {
    "qkv": CHANNELS,
    "gates": 2 * HEADS,
    "query": HEADS * (LATENT + ROTARY),
    "key": LATENT + ROTARY,
}
MOST_RUNNING, DRAFTS, PREFILL_CHUNK, PAGE_SIZE, MOST_PAGES = 3, 4, 64, 16, 16


def parts_of(tokens: Tensor) -> dict[str, Tensor]:
    return dict(zip(WIDTHS, tokens.split(list(WIDTHS.values()), -1), strict=True))


def random_tokens(count: int) -> Tensor:
    return torch.randn(count, sum(WIDTHS.values()), dtype=torch.bfloat16)


class Model:
    def __init__(self) -> None:
        self.conv_weight = torch.randn(CHANNELS, 4, dtype=torch.bfloat16) / 2
        self.a_log = torch.linspace(-4, -1, HEADS)

    def recur(self, tokens: Tensor, pools: list[Tensor] | None = None, **where: Any) -> Tensor:
        """The three recurrent layers, on packed tokens. `where` says which slots they use."""
        conv, delta, ssm = pools or (None, None, None)
        parts = parts_of(tokens[None])
        qkv = solkern.causal_conv1d_fn(
            parts["qkv"].mT, self.conv_weight, initial_states=conv, activation="silu", **where
        )
        q, k, v = qkv.mT.unflatten(-1, (3, HEADS, SIZE)).unbind(2)
        g, beta = parts["gates"].chunk(2, -1)
        delta_output, _ = solkern.chunk_gated_delta_rule(
            q,
            k,
            v,
            g,
            beta,
            initial_state=delta,
            use_qk_l2norm_in_kernel=True,
            use_gate_in_kernel=True,
            A_log=self.a_log,
            use_beta_sigmoid_in_kernel=True,
            state_v_first=True,
            **where,
        )
        A = -self.a_log.exp()
        if ssm is not None and "num_accepted_tokens" in where:
            x, dt, B, C = (t[0].unflatten(0, (-1, DRAFTS)) for t in (v, g, k, q))
            ssm_output = solkern.selective_state_update(
                ssm,
                x,
                dt,
                A,
                B,
                C,
                dt_softplus=True,
                state_batch_indices=where["state_indices"],
                num_accepted_tokens=where["num_accepted_tokens"],
            )
        else:
            ssm_output = solkern.mamba_chunk_scan_combined(
                v, g, A, k, q, 64, initial_states=ssm, dt_softplus=True, **where
            )
        return torch.stack(
            [delta_output.view(len(tokens), -1), ssm_output.view(len(tokens), -1)], 1
        )

    def attend(self, tokens: Tensor, cache: Tensor, table: Tensor, lengths: Tensor) -> Tensor:
        """`tokens` is [sequences, query tokens, ...], and their keys are already in the cache."""
        queries = parts_of(tokens)["query"].unflatten(-1, (HEADS, -1))
        q_nope, q_pe = queries.split([LATENT, ROTARY], -1)
        ckv, kpe = cache.split([LATENT, ROTARY], -1)
        return solkern.mla_decode(q_nope, q_pe, ckv, kpe, None, table, 0.06, kv_lens=lengths)[0]


@dataclass
class Request:
    tokens: Tensor  # The prompt, and then what the model would generate.
    prompt: int
    done: int = 0
    accepted: int = 1  # Of the last drafts. Its state is in the slot of the last accepted one.
    slots: list[int] = field(default_factory=list)
    pages: list[int] = field(default_factory=list)
    recurrent: list[Tensor] = field(default_factory=list)
    attention: list[Tensor] = field(default_factory=list)


class Engine:
    def __init__(self, model: Model) -> None:
        self.model = model
        slots, pages = MOST_RUNNING * DRAFTS, MOST_RUNNING * MOST_PAGES
        # Nothing is ever cleared. NaN would show if a request read what it had not written.
        self.pools = [
            torch.full((slots, CHANNELS, 3), torch.nan, dtype=torch.bfloat16),
            torch.full((slots, HEADS, SIZE, SIZE), torch.nan),
            torch.full((slots, HEADS, SIZE, SIZE), torch.nan),
        ]
        self.cache = torch.full(
            (pages, PAGE_SIZE, LATENT + ROTARY), torch.nan, dtype=torch.bfloat16
        )
        self.free_slots = random.sample(range(slots), slots)
        self.free_pages = random.sample(range(pages), pages)
        self.rejected = 0

    def serve(self, requests: list[Request]) -> None:
        waiting, running = requests[::-1], list[Request]()
        while waiting or running:
            if waiting and len(running) < MOST_RUNNING:
                running.append(waiting.pop())
                running[-1].slots = [self.free_slots.pop() for _ in range(DRAFTS)]
            if decoding := [r for r in running if r.done >= r.prompt]:
                self.decode(decoding)
            if prefilling := [r for r in running if r.done < r.prompt]:
                self.prefill(prefilling)
            for request in running:
                if request.done == len(request.tokens):
                    self.free_slots += request.slots
                    self.free_pages += request.pages
            running = [r for r in running if r.done < len(r.tokens)]

    def write_keys(self, request: Request, tokens: Tensor) -> None:
        while len(request.pages) * PAGE_SIZE < request.done + len(tokens):
            request.pages.append(self.free_pages.pop())
        places = torch.arange(request.done, request.done + len(tokens))
        pages = torch.tensor(request.pages)[places // PAGE_SIZE]
        self.cache[pages, places % PAGE_SIZE] = parts_of(tokens)["key"]

    def prefill(self, batch: list[Request]) -> None:
        chunks = [r.tokens[r.done : min(r.done + PREFILL_CHUNK, r.prompt)] for r in batch]
        lengths = [len(chunk) for chunk in chunks]
        outputs = self.model.recur(
            torch.cat(chunks),
            self.pools,
            cu_seqlens=torch.tensor([0, *accumulate(lengths)]),
            state_indices=torch.tensor([r.slots[0] for r in batch]),
            has_initial_state=torch.tensor([r.done > 0 for r in batch]),
        )
        for request, chunk, output in zip(batch, chunks, outputs.split(lengths), strict=True):
            self.write_keys(request, chunk)
            request.recurrent.append(output)
            request.done += len(chunk)

    def decode(self, batch: list[Request]) -> None:
        right = [random.randint(1, min(DRAFTS, len(r.tokens) - r.done)) for r in batch]
        drafts = random_tokens(len(batch) * DRAFTS).unflatten(0, (-1, DRAFTS))
        for request, own, count in zip(batch, drafts, right, strict=True):
            own[:count] = request.tokens[request.done : request.done + count]
            self.write_keys(request, own)
        recurrent = self.model.recur(
            drafts.flatten(0, 1),
            self.pools,
            cu_seqlens=DRAFTS * torch.arange(len(batch) + 1),
            state_indices=torch.tensor([r.slots for r in batch]),
            num_accepted_tokens=torch.tensor([r.accepted for r in batch]),
        ).unflatten(0, (-1, DRAFTS))
        table = torch.tensor([r.pages + [-1] * (MOST_PAGES - len(r.pages)) for r in batch])
        lengths = torch.tensor([r.done + DRAFTS for r in batch])
        attention = self.model.attend(drafts, self.cache, table, lengths)
        for n, (request, count) in enumerate(zip(batch, right, strict=True)):
            request.recurrent.append(recurrent[n, :count])
            request.attention.append(attention[n, :count])
            request.done, request.accepted = request.done + count, count
            self.rejected += DRAFTS - count


def errors_against_alone(model: Model, request: Request) -> list[float]:
    """The relative L2 error of the delta rule, of Mamba-2 and of attention."""
    recurrent = model.recur(request.tokens)
    lengths = torch.arange(request.prompt, len(request.tokens)) + 1
    one_page, table = parts_of(request.tokens)["key"][None], torch.zeros_like(lengths)[:, None]
    attention = model.attend(request.tokens[request.prompt :, None], one_page, table, lengths)[:, 0]
    served = [*torch.cat(request.recurrent).unbind(1), torch.cat(request.attention)]
    return [
        ((ours - alone).float().norm() / alone.float().norm()).item()
        for ours, alone in zip(served, [*recurrent.unbind(1), attention], strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    torch.set_default_device(parser.parse_args().device)
    torch.manual_seed(0)
    random.seed(0)
    model = Model()
    prompts = (150, 1, 64, 90, 7, 129)
    requests = [Request(random_tokens(n + random.randint(5, 20)), n) for n in prompts]
    engine = Engine(model)
    engine.serve(requests)
    errors = torch.tensor([errors_against_alone(model, r) for r in requests]).amax(0)
    print(f"served {len(requests)} requests, and rejected {engine.rejected} draft tokens")
    for name, error in zip(("delta rule", "Mamba-2", "attention"), errors.tolist(), strict=True):
        print(f"{name}: the largest L2 error against a request alone is {error:.1e}")
    if not (errors <= 1e-2).all():
        raise SystemExit("that is outside the ops' bound of 1e-2")


if __name__ == "__main__":
    main()
