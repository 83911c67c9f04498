import re
from collections.abc import Iterable
from dataclasses import dataclass, field


def _alike(entries: Iterable[tuple[str, str]]) -> dict[tuple[str, str], list[str]]:
    """Groups modules whose names differ only in their numbers, and that have the same text."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name, text in entries:
        groups.setdefault((re.sub(r"\b\d+\b", "*", name) or "the model", text), []).append(name)
    return groups


@dataclass
class Report:
    """What `accelerate` did, by the modules' names. A module with no kernel is in no field.

    The last two fields grow as the model runs. Calls inside compiled code are not counted.
    """

    replaced: dict[str, str] = field(default_factory=dict)  # The kernel that each can use.
    left: dict[str, str] = field(default_factory=dict)  # Why each was left as it was.
    # How many calls of each replaced module have used its kernel.
    kernel_calls: dict[str, int] = field(default_factory=dict)
    # How many have taken the original path, for each reason.
    fallbacks: dict[str, dict[str, int]] = field(default_factory=dict)

    def _count(self, name: str, fallback_reason: str | None) -> None:
        if fallback_reason is None:
            self.kernel_calls[name] = self.kernel_calls.get(name, 0) + 1
        else:
            reasons = self.fallbacks.setdefault(name, {})
            reasons[fallback_reason] = reasons.get(fallback_reason, 0) + 1

    def __str__(self) -> str:
        lines = [
            f"{verb} {len(names)} × {pattern}: {text}"
            for verb, modules in (("replaced", self.replaced), ("left", self.left))
            for (pattern, text), names in _alike(modules.items()).items()
        ]
        reasons = [(name, reason) for name, counts in self.fallbacks.items() for reason in counts]
        for (pattern, reason), names in _alike(reasons).items():
            calls = sum(self.fallbacks[name][reason] for name in names)
            total = sum(
                self.kernel_calls.get(name, 0) + sum(self.fallbacks[name].values())
                for name in names
            )
            lines.append(
                f"fell back {len(names)} × {pattern}, in {calls} of {total} calls: {reason}"
            )
        return "\n".join(lines) or "solkern has no kernel for any layer of this model"
