"""Starts the `solkern` command. It is a package of its own so that torch is not imported."""

import os
import sys
from pathlib import Path

PROGRAM = Path(__file__).parent.parent / "solkern" / "solkern"


def main() -> None:
    # With --solution, the command starts this Python again.
    os.execve(PROGRAM, ["solkern", *sys.argv[1:]], {**os.environ, "SOLKERN_PYTHON": sys.executable})
