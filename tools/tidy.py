"""Runs clang-tidy on the project's C++: python tools/tidy.py BUILD_DIR

clang-tidy 14 spends ten seconds of every file in the standard library's headers, so files with the
same macros and no clashing private names are checked as one. It cannot parse CUDA 13, so .cu files
rely on nvcc's warnings.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_FILES = 16
# Joined files would shadow one another's names. The build checks each with -Wshadow.
DROPPED_FLAGS = ("-mtls", "-O", "-Wshadow")


@dataclass
class Batch:
    flags: list[str]
    config: Path
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    include_paths: list[str] = field(default_factory=list)


def private_names(path: Path) -> set[str]:
    text = path.read_text()
    if path.parent.name == "Unity":
        members = re.findall(r'#include "(.*)"', text)
        return {name for member in members for name in private_names(Path(member))}
    regions = re.findall(r"^namespace \{$(.*?)^\}  // namespace$", text, re.M | re.S)
    declaration = r"^(?!template|//|[A-Z_]+\()\w[^(={;\n]*?(\w+)(?: : .*)? ?[(={;]"
    return set(re.findall(declaration, "".join(regions), re.M))


def sources(build: Path) -> dict[Path, list[str]]:
    """A CPU kernel is compiled once for each instruction set, and its first copy is enough."""
    found = {path: ["-std=c++20", f"-I{ROOT}/include"] for path in ROOT.glob("examples/cpp/*.cc")}
    first_copies: dict[bytes, Path] = {}
    for entry in json.loads((build / "compile_commands.json").read_bytes()):
        path = Path(entry["file"])
        if path.parent.name == "Unity":
            path = first_copies.setdefault(path.read_bytes(), path)
        is_ours = path.is_relative_to(ROOT) and not path.is_relative_to(build)
        if (is_ours and path.suffix == ".cc") or path.parent.name == "Unity":
            words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
            flags = words[1 : words.index("-o")]
            found.setdefault(path, [flag for flag in flags if not flag.startswith(DROPPED_FLAGS)])
    return found


def batches(build: Path) -> list[Batch]:
    made: list[Batch] = []
    for path, words in sources(build).items():
        include_paths = [word for word in words if word.startswith(("-I", "-isystem"))]
        flags = [word for word in words if word not in include_paths]
        config = next(c for folder in path.parents if (c := folder / ".clang-tidy").exists())
        names = private_names(path)
        alike = (one for one in made if (one.flags, one.config) == (flags, config))
        batch = next(
            (one for one in alike if len(one.files) < MOST_FILES and not one.names & names), None
        )
        if batch is None:
            made.append(batch := Batch(flags, config))
        batch.files.append(path)
        batch.names |= names
        batch.include_paths += include_paths
    return sorted(made, key=lambda one: -len(one.files))


def main() -> int:
    build = Path(sys.argv[1]).resolve()

    def tidy(index: int, batch: Batch) -> int:
        # By this name, the analyser knows to follow the included files.
        joined = build / f"UnifiedSource-{index}.cc"
        # Sorted, an op's cuda/plan.cc specialises its templates before its op.cc uses them.
        joined.write_text("".join(f'#include "{path}"\n' for path in sorted(batch.files)))
        command = ["clang-tidy", "--quiet", f"--config-file={batch.config}", str(joined), "--"]
        command += [*batch.flags, *batch.include_paths, "-fno-caret-diagnostics"]
        result = subprocess.run(command, capture_output=True, text=True)
        print(result.stdout + (result.stderr if result.returncode else ""), end="", flush=True)
        return result.returncode

    work = batches(build)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        return int(any(list(pool.map(tidy, range(len(work)), work))))


if __name__ == "__main__":
    sys.exit(main())
