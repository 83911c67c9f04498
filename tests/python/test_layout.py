"""Includes point one way, as docs/architecture.md says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = {"solkern", "core"}
PROBLEMS = LIBRARY | {"io", "reference", "problems"}
MAY_INCLUDE = {
    "include/solkern": {"solkern"},
    "src/core": LIBRARY,
    "src/cpu": LIBRARY | {"cpu"},
    "src/cuda": LIBRARY | {"cuda"},
    "src/ops": LIBRARY | {"cpu", "cuda", "ops"},
    "eval/reference": {"solkern", "reference"},
    "eval/io": LIBRARY | {"io"},
    "eval/problems": PROBLEMS | {"cuda"},
    "eval/timing": PROBLEMS | {"cpu", "cuda", "timing"},
    "eval/solutions": PROBLEMS | {"timing", "solutions"},
    "eval/tuning": PROBLEMS | {"cuda", "timing", "tuning"},
    "eval/records": PROBLEMS | {"timing", "records"},
    "eval/export": PROBLEMS | {"cuda", "export"},
}


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_point_one_way(folder):
    sources = [p for p in (ROOT / folder).rglob("*") if p.suffix in {".h", ".cc", ".cu", ".cuh"}]
    assert sources
    stray = [
        f"{path.relative_to(ROOT)} includes {included}/"
        for path in sources
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.M)
        if included not in MAY_INCLUDE[folder]
    ]
    assert stray == []
