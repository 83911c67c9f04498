"""A solution given as file.py::function."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path

from .failure import failing_as, refusal
from .solution import Interface, Solution, digest_of


def load_file(named: str, interface: Interface) -> Solution:
    file, _, symbol = named.rpartition("::")
    if not file.endswith(".py") or not symbol:
        raise refusal(f"--solution takes FILE.py::FUNCTION or FILE.json, got {named!r}")
    path = Path(file).resolve()
    if not path.is_file():
        raise refusal(f"the solution's file {file!r} does not exist")
    before = set(sys.modules)
    function = function_in(import_file(path, path.parent), symbol, file)
    sources = [path, *sorted(_files_beside(path, set(sys.modules) - before))]
    return Solution(
        function,
        interface.is_filled_by(function),
        f"{path.name}::{symbol}",
        "python",
        symbol,
        digest_of(source.read_bytes() for source in sources),
    )


def import_file(path: Path, root: Path) -> object:
    """Runs the file as a module, which may import the others below `root`."""
    sys.path[:0] = [str(root), str(path.parent)]
    name = ".".join([*path.relative_to(root).parent.parts, path.stem.replace(".", "_")])
    name += "_solution" * (name in sys.modules)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    with failing_as("compile_error"):
        spec.loader.exec_module(module)
    return module


def function_in(module: object, symbol: str, file: str) -> Callable[..., object]:
    function = getattr(module, symbol, None)
    if not callable(function):
        raise refusal(f"{file!r} has no function {symbol!r}")
    return function


def _files_beside(path: Path, modules: set[str]) -> set[Path]:
    """Those of the modules that were found in the file's own folder."""
    files = {name: Path(getattr(sys.modules[name], "__file__", None) or "/") for name in modules}
    return {
        file
        for name, file in files.items()
        if file != path
        and file.is_relative_to(path.parent)
        and file.relative_to(path.parent).parts[0].removesuffix(".py") == name.partition(".")[0]
    }
