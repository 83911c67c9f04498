"""The process that the command starts for --solution: python -m solkern._solutions SOCKET S"""

import faulthandler
import os
import sys
import tempfile
from pathlib import Path

from .. import _core
from .python_file import load_file
from .solution import Interface, Solution
from .solution_json import load_json


def main(socket: int, named: str) -> None:
    os.set_inheritable(socket, False)
    faulthandler.enable()  # A crash then shows the line of the solution.
    with tempfile.TemporaryDirectory(prefix="solkern-solution-") as folder:

        def load(interface: Interface) -> Solution:
            interface.set_threads()
            if named.lower().endswith(".json"):
                return load_json(Path(named), interface, Path(folder))
            return load_file(named, interface)

        _core.serve_solution(socket, load)


main(int(sys.argv[1]), sys.argv[2])
