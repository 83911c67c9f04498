"""Starts the `solkern` command. It is a package of its own so that torch is not imported."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent.parent / "solkern" / "solkern"
    os.execv(program, ["solkern", *sys.argv[1:]])
