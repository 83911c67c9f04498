"""Has the command judge a function of this process, as in a notebook."""

import inspect
import json
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch

from solkern_command import PROGRAM

from .. import _core
from .solution import Interface, Solution, digest_of


def judge(arguments: list[str], function: Callable[..., object]) -> dict[str, Any]:
    """Prints the command's tables, and returns its JSON."""
    ours, its = socket.socketpair()
    with its:
        command = subprocess.Popen(
            [str(PROGRAM), *arguments, f"--threads={torch.get_num_threads()}"]
            + [f"--solution-socket={its.fileno()}"],
            pass_fds=[its.fileno()],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
    # A notebook shows only what goes through sys.stdout.
    relay = threading.Thread(target=_print_lines, args=[command.stdout])
    relay.start()
    with command:
        try:
            with ours:
                report = _core.serve_solution(ours.fileno(), lambda asked: _load(function, asked))
        finally:
            relay.join()
        assert command.stderr is not None
        message = command.stderr.read().removeprefix("solkern: ").strip()
    if not report:
        raise (ValueError if command.returncode == 2 else RuntimeError)(message)
    return json.loads(report)


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        sys.stdout.write(line)


def _load(function: Callable[..., object], interface: Interface) -> Solution:
    try:
        digest = digest_of([inspect.getsource(function).encode()])
    except (OSError, TypeError):
        digest = ""
    name = getattr(function, "__name__", type(function).__name__)
    return Solution(function, interface.is_filled_by(function), name, "python", name, digest)
