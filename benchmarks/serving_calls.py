"""Times the calls of serving engines on the CPU, each beside what it is to be compared with.

    python benchmarks/serving_calls.py [--seconds 5]

The calls of a group take turns, with the caches flushed before each.
"""

import argparse
from functools import partial

import torch
from torch import Tensor

import solkern
from timing import Call, Timer

SEQUENCES, DRAFTS = 16, 4


def random(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16)


def delta_rule(
    pool: Tensor, tokens: int, slots: Tensor, v_first: bool, accepted: Tensor | None = None
) -> Call:
    q, k, v = (random(SEQUENCES, tokens, heads, 128) for heads in (16, 16, 32))
    g, beta = -torch.rand(SEQUENCES, tokens, 32) / 10, torch.rand(SEQUENCES, tokens, 32)
    return partial(
        solkern.fused_recurrent_gated_delta_rule,
        q,
        k,
        v,
        g,
        beta,
        initial_state=pool,
        use_qk_l2norm_in_kernel=True,
        state_v_first=v_first,
        state_indices=slots,
        num_accepted_tokens=accepted,
        out=torch.empty_like(v),
    )


def mamba(pool: Tensor, tokens: int, slots: Tensor, targets: Tensor | None = None) -> Call:
    x, dt = random(SEQUENCES, tokens, 64, 64), torch.rand(SEQUENCES, tokens, 64) / 10
    B, C = random(2, SEQUENCES, tokens, 1, 128)
    return partial(
        solkern.selective_state_update,
        pool,
        x,
        dt,
        -torch.rand(64),
        B,
        C,
        state_batch_indices=slots,
        dst_state_batch_indices=targets,
        out=torch.empty_like(x),
    )


def mla(cache: Tensor, tokens: int) -> Call:
    table = torch.randperm(len(cache), dtype=torch.int32).view(SEQUENCES, -1)
    q_nope, q_pe = random(SEQUENCES, tokens, 16, 576).split([512, 64], -1)
    ckv, kpe = cache.split([512, 64], -1)
    lengths = torch.full((SEQUENCES,), 64 * table.shape[1])
    return partial(solkern.mla_decode, q_nope, q_pe, ckv, kpe, None, table, 0.05, kv_lens=lengths)


def with_copy(step: Call, pool: Tensor) -> Call:
    """A step in place, and then a copy of its states."""
    return lambda: (step(), pool[SEQUENCES : 2 * SEQUENCES].copy_(pool[:SEQUENCES]))


def groups() -> dict[str, dict[str, Call]]:
    """The first call of each group is the one that the others are compared with."""
    delta_pool = torch.randn(DRAFTS * SEQUENCES, 32, 128, 128) / 10
    mamba_pool = delta_pool.view(-1, 64, 64, 128)
    slots = torch.arange(DRAFTS * SEQUENCES).view(DRAFTS, SEQUENCES).T
    first = slots[:, 0]
    cache = random(SEQUENCES * 64, 64, 576)
    # With two columns, a step reads one slot and keeps its state in another.
    keeping = delta_rule(delta_pool, 1, slots[:, :2], True, torch.full((SEQUENCES,), 2))
    return {
        "A step of 16 sequences": {
            "read and write the states": partial(delta_pool[:SEQUENCES].mul_, 1.0),
            "delta rule, [K, V]": delta_rule(delta_pool, 1, first, False),
            "delta rule, [V, K]": delta_rule(delta_pool, 1, first, True),
            "Mamba-2": mamba(mamba_pool, 1, first),
        },
        "The delta rule's drafts": {
            "one step that keeps its state": keeping,
            "one step, and a copy": with_copy(delta_rule(delta_pool, 1, first, True), delta_pool),
            "four tokens, [V, K]": delta_rule(delta_pool, DRAFTS, slots, True),
            "four tokens, [K, V]": delta_rule(delta_pool, DRAFTS, slots, False),
        },
        "Mamba-2's drafts": {
            "one step that keeps its state": mamba(mamba_pool, 1, first, slots[:, 1]),
            "one step, and a copy": with_copy(mamba(mamba_pool, 1, first), mamba_pool),
            "four tokens": mamba(mamba_pool, DRAFTS, slots),
        },
        "MLA, 16 heads, 16 × 4,096 keys": {
            "bfloat16": mla(cache, 1),
            "e4m3": mla(cache.to(torch.float8_e4m3fn), 1),
            "four query tokens": mla(cache, DRAFTS),
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="for each group")
    timer = Timer("cpu", parser.parse_args().seconds)
    for title, calls in groups().items():
        print(title)
        # By this prefix, the timer gives even the slow ones all their samples.
        times = timer.medians({f"solkern{name}": call for name, call in calls.items()}).values()
        for name, time in zip(calls, times, strict=True):
            print(f"  {name:32}{time / 1e3:8.2f} ms{time / next(iter(times)):7.2f}×")


if __name__ == "__main__":
    main()
