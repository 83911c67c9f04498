"""Times several calls in turns, so that a machine whose speed drifts slows them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch

Call = Callable[[], object]


class Timer:
    def __init__(self, device: str, seconds: float) -> None:
        self.on_gpu = device == "cuda"
        self.seconds = seconds
        self.flush = torch.ones(64 << 20, device=device)

    def once(self, call: Call) -> float:
        """In microseconds, with cold caches."""
        self.flush.sum()
        if not self.on_gpu:
            started = time.perf_counter()
            call()
            return 1e6 * (time.perf_counter() - started)
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(5_000_000)  # Holds the stream while Python queues the call.
        start.record()
        call()
        end.record()
        end.synchronize()
        return 1e3 * start.elapsed_time(end)

    def medians(self, calls: Mapping[str, Call]) -> dict[str, float]:
        """A peer that is twice as slow as another at its best gets only three samples, and so
        do all where those take very long."""
        samples: dict[str, list[float]] = {name: [] for name in calls}
        deadline = time.perf_counter() + self.seconds
        for turn in range(50):
            overrun = time.perf_counter() - deadline
            if (turn >= 5 and overrun > 0) or (turn >= 3 and overrun > 10):
                break
            peers = (name for name in calls if not name.startswith("solkern"))
            best = {name: min(samples[name], default=0) for name in peers}
            for name, call in calls.items():
                if turn < 3 or name not in best or best[name] < 2 * min(best.values()):
                    samples[name].append(self.once(call))
        return {name: statistics.median(times) for name, times in samples.items()}
