"""A solution in SOL-ExecBench's format, built by the steps that its evaluator takes."""

import json
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import torch

from .failure import Failure, failing_as, refusal
from .python_file import function_in, import_file
from .solution import Interface, Solution, digest_of

T = TypeVar("T")

MOST_BYTES = 64 << 20
PYTHON_LANGUAGES = ("triton", "cute_dsl", "cutile", "cudnn_frontend", "pytorch")
CPP_LANGUAGES = ("cuda_cpp", "cutlass", "cudnn", "cublas")
KINDS = {str: "a string", list: "a list", dict: "an object", bool: "true or false"}


class Fields:
    """An object of the file, whose errors name the field."""

    def __init__(self, value: object, file: Path, path: str = "") -> None:
        if not isinstance(value, dict):
            raise refusal(f"{file}: {path.rstrip('.') or 'a solution'} must be an object")
        self.value, self.file, self.path = value, file, path

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = default if self.value.get(key) is None else self.value[key]
        if not isinstance(value, kind):
            raise self.refusal(key, f"must be {KINDS[kind]}")
        return value

    def strings(self, key: str, default: list[str] | None = None) -> list[str]:
        values: list[Any] = self.get(key, list, default)
        if not all(isinstance(value, str) for value in values):
            raise self.refusal(key, "must be a list of strings")
        return values

    def within(self, key: str) -> "Fields":
        return Fields(self.value.get(key), self.file, f"{self.path}{key}.")

    def refusal(self, key: str, problem: str) -> Failure:
        return refusal(f"{self.file}: {self.path}{key} {problem}")


def load_json(file: Path, interface: Interface, folder: Path) -> Solution:
    solution = Fields(_read(file), file)
    # The leaderboard also writes a problem's name without its number, or after its collection's.
    definition = solution.get("definition", str, interface.problem)
    if definition != interface.problem and not definition.endswith(
        interface.benchmark_name.partition("_")[2]
    ):
        raise solution.refusal("definition", f"is {definition!r}, not {interface.benchmark_name!r}")
    spec = solution.within("spec")
    languages = spec.strings("languages")
    family = next((f for f in (PYTHON_LANGUAGES, CPP_LANGUAGES) if set(languages) <= set(f)), None)
    if not languages or family is None:
        raise spec.refusal(
            "languages", f"must be among {PYTHON_LANGUAGES}, or among {CPP_LANGUAGES}"
        )
    entry, _, symbol = spec.get("entry_point", str).partition("::")
    fills_outputs = spec.get("destination_passing_style", bool, True)
    sources = _sources(solution)
    if PurePosixPath(entry) not in sources or not symbol:
        raise spec.refusal("entry_point", "must be FILE::FUNCTION, with one of the sources as FILE")
    if family is PYTHON_LANGUAGES and not entry.endswith(".py"):
        raise spec.refusal("entry_point", "must be in a .py file")

    with failing_as("compile_error"):
        for path, content in sources.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(content, encoding="utf-8")
    module = (
        import_file(folder / entry, folder) if family is PYTHON_LANGUAGES else _build(spec, folder)
    )
    what_runs = {key: solution.value[key] for key in ("spec", "sources")}
    return Solution(
        function_in(module, symbol, entry),
        fills_outputs,
        solution.get("name", str, file.name) or file.name,
        min(languages, key=family.index),
        symbol,
        digest_of([json.dumps(what_runs, sort_keys=True).encode()]),
    )


def _read(file: Path) -> object:
    try:
        with file.open("rb") as opened:
            content = opened.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise refusal(f"{file}: a solution may have at most {MOST_BYTES >> 20} MiB")
        return json.loads(content)
    except (OSError, ValueError, RecursionError) as error:
        raise refusal(f"cannot read {file}: {error}") from None


def _sources(solution: Fields) -> dict[PurePosixPath, str]:
    sources: dict[PurePosixPath, str] = {}
    for index, value in enumerate(solution.get("sources", list)):
        source = Fields(value, solution.file, f"sources[{index}].")
        path = PurePosixPath(source.get("path", str))
        if path.is_absolute() or ".." in path.parts or not path.parts or path in sources:
            raise source.refusal("path", f"must be a new path inside the solution, got '{path}'")
        sources[path] = source.get("content", str)
    return sources


def _build(spec: Fields, folder: Path) -> object:
    """Only the files at the top are compiled. The default flags are the evaluator's."""
    from torch.utils import cpp_extension

    has_options = spec.value.get("compile_options") is not None
    options = spec.within("compile_options") if has_options else Fields({}, spec.file)
    cuda_flags = options.strings("cuda_cflags", ["-O3", "--use_fast_math"] * has_options)
    targets = [] if re.search("-gencode|-arch", " ".join(cuda_flags)) else _targets(spec)
    link_flags = options.strings("ld_flags", ["-lcuda"] * bool(has_options or targets))
    host_flags = options.strings("cflags", [])
    cutlass = Path(os.environ.get("CUTLASS_DIR", "/usr/local/cutlass"))
    suffixes = (".cu", ".cpp", ".cc", ".cxx", ".c")
    try:
        return cpp_extension.load(
            "benchmark_kernel",
            sorted(str(path) for path in folder.iterdir() if path.suffix in suffixes),
            extra_cflags=host_flags,
            extra_cuda_cflags=targets + cuda_flags,
            extra_ldflags=link_flags,
            extra_include_paths=[
                str(path) for path in (folder, cutlass / "include", cutlass / "tools/util/include")
            ],
            build_directory=str(folder),
        )
    except Exception as error:
        print(error)
        first_error = re.search(r".*(error|undefined reference|cannot find)\b[ :].*", str(error))
        cause = first_error[0].replace(f"{folder}/", "") if first_error else str(error)
        raise Failure("compile_error", cause) from None


def _targets(spec: Fields) -> list[str]:
    hardware = {name.upper() for name in spec.strings("target_hardware", ["LOCAL"])}
    architectures = ["100a"] * ("B200" in hardware)
    if "LOCAL" in hardware and torch.cuda.is_available():
        architectures.append("{}{}".format(*torch.cuda.get_device_capability()))
    return [f"-gencode=arch=compute_{name},code=sm_{name}" for name in architectures]
