"""Builds a solution as SOL-ExecBench does, and for the simulator.

Usage: build_solution.py SOLUTION.json FOLDER CACHE CUTLASS_INCLUDE

FOLDER gets benchmark_kernel.so, and simulated.so, which lacks the binding and the CUDA runtime. The
flags are those of torch's own builder. It is not used, as it would compile the binding five times.
"""

import hashlib
import importlib.util
import json
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

solution, folder, cache, cutlass = (Path(argument).resolve() for argument in sys.argv[1:])
solution = json.loads(solution.read_bytes())
options = solution["spec"]["compile_options"]
files = {source["path"]: source["content"] for source in solution["sources"]}
torch = Path(importlib.util.find_spec("torch").origin).parent
cuda = Path(shutil.which("nvcc")).resolve().parents[1]
headers = [torch / "include", torch / "include/torch/csrc/api/include", cuda / "include"]
common = ["-I.", f"-I{cutlass}", "-DTORCH_EXTENSION_NAME=benchmark_kernel"]
common += [
    flag for path in [*headers, sysconfig.get_path("include")] for flag in ("-isystem", path)
]
nvcc = ["nvcc", *common, "-Xcompiler=-fPIC", *options["cuda_cflags"]]
nvcc += [f"-D__CUDA_NO_{name}__" for name in ("HALF_OPERATORS", "HALF_CONVERSIONS")]
nvcc += [f"-D__CUDA_NO_{name}__" for name in ("BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")]
nvcc += ["-gencode=arch=compute_100a,code=compute_100a", "--no-compress"]  # For the simulator.
nvcc += ["-Xptxas=--warn-on-spills,--warning-as-error"]
cxx = ["c++", *common, "-fPIC", *options["cflags"], "-O0"]


def text_with_includes(path, seen):
    if path in seen:
        return ""
    seen.add(path)
    included = re.findall(r'#include "(.*)"', files[path])
    return files[path] + "".join(text_with_includes(other, seen) for other in included)


def compiled(path):
    text = text_with_includes(path, set())
    command = [str(word) for word in (nvcc if path.endswith(".cu") else cxx)]
    key = [word for word in command if "SOLKERN" not in word or word[2:].split("=")[0] in text]
    result = cache / f"{hashlib.sha256(repr((key, text)).encode()).hexdigest()}.o"
    if not result.exists():
        subprocess.run([*command, "-c", path, "-o", "new.o"], cwd=folder, check=True)
        shutil.move(folder / "new.o", result)
    return result


cache.mkdir(exist_ok=True)
for path, content in files.items():
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_text(content)
objects = [compiled(path) for path in files if "/" not in path and path != "main.cpp"]
link = ["c++", "-shared", *objects, *options["ld_flags"]]
subprocess.run([*link, "-o", folder / "simulated.so"], check=True)
for directory in (torch / "lib", cuda / "lib64"):
    link += [f"-L{directory}", f"-Wl,-rpath,{directory}"]
link += [compiled("main.cpp"), "-lc10", "-lc10_cuda", "-ltorch_cpu", "-ltorch_python", "-lcudart"]
subprocess.run([*link, "-o", folder / "benchmark_kernel.so"], check=True)
