"""Draws the ratios of peers.py and checkpoint.py: chart.py OUTPUT.svg RESULTS.json..."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

TITLES = {
    "problems": "Kernels, against the fastest passing form of PyTorch",
    "models": "After accelerate(), against transformers and diffusers",
}


def main() -> None:
    output, *inputs = sys.argv[1:]
    files = [json.loads(Path(path).read_bytes()) for path in inputs]
    panels = {key: [row for file in files for row in file[key] if row["ratio"]] for key in TITLES}
    panels = {key: rows for key, rows in panels.items() if rows}
    heights = [len(rows) + 1 for rows in panels.values()]
    plt.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "solkern", "text.parse_math": False}
    )
    figure, axes = plt.subplots(
        len(panels),
        squeeze=False,
        sharex=True,
        height_ratios=heights,
        figsize=(8, 0.6 + 0.28 * sum(heights)),
        layout="constrained",
    )
    for axis, (key, rows) in zip(axes[:, 0], panels.items(), strict=True):
        bars = axis.barh(
            [row["name"] for row in rows], [row["ratio"] for row in rows], color="#2a7ab0"
        )
        axis.bar_label(bars, fmt="%.2f×", padding=3)
        axis.axvline(1, color="black", linewidth=0.8)
        axis.set_title(TITLES[key], loc="left", fontsize=10, fontweight="bold")
        axis.invert_yaxis()
        axis.margins(x=0.1)
        axis.spines[["top", "right"]].set_visible(False)
    axes[-1, 0].set_xlabel("times as fast")
    figure.savefig(output, metadata={"Date": None} if output.endswith(".svg") else None)


if __name__ == "__main__":
    main()
