"""Shows what ptxas made of CUDA kernels: registers, each loop's instructions, and serial trips.

    python tools/machine_code.py FILE [--kernel REGEX] [--arch sm_90] [--trips] [--ignore REGEX]

FILE is a cubin, an object, a library or a program. Compile with -lineinfo to see source lines.

A serial trip is a wait for a load from global memory that was issued after the trip before it
ended. Loads that are in flight together make one trip. The count is that of the worst path, with
each inner loop run once. To leave out a branch that an input does not take, give --ignore that
branch's loads as --trips prints them, such as 'LDG.E.U16|gather.cuh:78'. Bulk copies are awaited on
mbarriers, which the machine code does not pair with them, so they are not counted.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

GLOBAL_LOADS = {"LDG", "LD", "ATOMG", "ATOM"}
UNITS = {
    "products": r"[HIDQ]G?MMA|UTC\w*MMA",
    "special": r"MUFU",
    "float": r"F(ADD|MUL|FMA|MNMX|SEL|SETP?)[23]?|H(ADD|MUL|FMA|MNMX|SETP?)2",
    "convert": r"[FI]2[FI]P?|FRND|PRMT",
    "integer": r"U?(IMAD|IADD3?|VIADD|LEA|LOP3|SHF|ISETP|SEL|IABS|V?IMNMX|VIADDMNMX|MOV|CS2R)",
    "shared": r"LDSM?|STSM?|ATOMS|SHFL",
    "global": r"LDG?|STG?|LDGSTS|ATOMG?|REDG?|UBLKCP|UTMA(LDG|STG)",
}
SCOREBOARDS = 6


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str  # "@P0 LDG.E R2, desc[UR4][R2.64]"
    sets: int | None  # The scoreboard that stays raised until its result arrives.
    waits: tuple[int, ...]  # The scoreboards that must be clear before it issues.
    line: str

    @property
    def mnemonic(self) -> str:
        return self.text.split()[self.text.startswith("@")]

    @property
    def opcode(self) -> str:
        return self.mnemonic.split(".")[0]

    def __str__(self) -> str:
        return f"{self.mnemonic} at {self.address:#x}" + (f" ({self.line})" if self.line else "")


@dataclass
class Kernel:
    name: str
    architecture: str
    registers: int
    instructions: list[Instruction]
    labels: dict[str, int]  # Each one's index in `instructions`.


def run_tool(name: str, *arguments: str | Path, folder: Path | None = None) -> str:
    from_pip = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")
    program = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), str(from_pip)]))
    if program is None:
        sys.exit(f"{name} is not on PATH; `pip install nvidia-cuda-{name}` provides it")
    result = subprocess.run([program, *arguments], cwd=folder, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr.strip())
    return result.stdout


def parse_listing(listing: str) -> tuple[list[Instruction], dict[str, int]]:
    """Reads one kernel of `nvdisasm -hex -g`. An instruction's two words take a line each."""
    instructions: list[Instruction] = []
    labels: dict[str, int] = {}
    source = ""
    lines = iter(listing.splitlines())
    for line in lines:
        if found := re.match(r"\s+/\*([0-9a-f]+)\*/\s+(.*?) ?;", line):
            control = int(next(lines).split()[1], 16)
            sets = control >> 46 & 7
            waits = tuple(i for i in range(SCOREBOARDS) if control >> 52 + i & 1)
            instructions.append(
                Instruction(int(found[1], 16), found[2], None if sets == 7 else sets, waits, source)
            )
        elif found := re.match(r'\s+//## File "(.*?)", line (\d+)', line):
            source = f"{Path(found[1]).name}:{found[2]}"
        elif found := re.match(r"(\.L\w+):", line):
            labels[found[1]] = len(instructions)
    return instructions, labels


def read_cubin(cubin: Path, pattern: str) -> Iterator[Kernel]:
    usage = run_tool("cuobjdump", "-res-usage", cubin)
    registers = dict(re.findall(r"Function (\S+):\s+REG:(\d+)", usage))
    names = run_tool("c++filt", "--no-params", *registers).splitlines() if registers else []
    wanted = {s: name for s, name in zip(registers, names, strict=True) if re.search(pattern, name)}
    if not wanted:
        return
    head, *sections = re.split(
        r"^\.text\.(\S+):$", run_tool("nvdisasm", "-hex", "-g", "-c", cubin), flags=re.M
    )
    architecture = re.findall(r"\.target\s+(\w+)", head)[0]
    for symbol, listing in zip(sections[::2], sections[1::2], strict=True):
        if symbol in wanted:
            name = re.sub(r"(\w+|\(anonymous namespace\))::", "", wanted[symbol])
            yield Kernel(name, architecture, int(registers[symbol]), *parse_listing(listing))


def read_kernels(path: Path, pattern: str = "", architecture: str = "") -> Iterator[Kernel]:
    """The kernels whose names match. sm_90 also selects sm_90a."""
    with tempfile.TemporaryDirectory() as folder:
        run_tool("cuobjdump", "-xelf", "all", path.resolve(), folder=Path(folder))
        for cubin in sorted(Path(folder).iterdir()):
            if architecture in cubin.name:
                yield from read_cubin(cubin, pattern)


@dataclass
class Loop:
    head: int
    latches: list[int]  # The instructions that go back to the head.
    body: set[int]


class ControlFlow:
    """The paths of a converged warp, as indices of instructions. Subroutines are not entered."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        # Edges that close a loop are in `loops` alone, so these have no cycle.
        self.predecessors: dict[int, set[int]] = {0: set()}
        latches = self._search()
        self.loops = [self._loop(head, latches) for head in sorted(latches)]
        for loop in self.loops:  # So that a path takes the body even if the test is at its top.
            for index, before in self.predecessors.items():
                if index not in loop.body and before & loop.body:
                    before.update(loop.latches)
        self.order = list(TopologicalSorter(self.predecessors).static_order())

    def _successors(self, index: int) -> list[int]:
        instruction = self.kernel.instructions[index]
        is_certain = not re.search(r"^@|\bU?P\d", instruction.text)
        if instruction.opcode in ("EXIT", "RET") or instruction.mnemonic == "BPT.TRAP":
            return [] if is_certain else [index + 1]
        if instruction.opcode not in ("BRA", "BRX", "BRXU") or ".DIV" in instruction.mnemonic:
            return [index + 1]
        targets = [self.kernel.labels[name] for name in re.findall(r"\.L\w+", instruction.text)]
        return targets if is_certain else [*targets, index + 1]

    def _search(self) -> dict[int, list[int]]:
        """Fills `predecessors` depth first, and returns the latches of each loop's head."""
        latches: dict[int, list[int]] = {}
        path = {0: self._successors(0)}
        while path:
            index = next(reversed(path))
            if not path[index]:
                del path[index]
            elif (following := path[index].pop()) in path:
                latches.setdefault(following, []).append(index)
            else:
                if following not in self.predecessors:
                    path[following] = self._successors(following)
                self.predecessors.setdefault(following, set()).add(index)
        return latches

    def _loop(self, head: int, latches: dict[int, list[int]]) -> Loop:
        body, unvisited = {head}, list(latches[head])
        while unvisited:
            if (index := unvisited.pop()) not in body:
                body.add(index)
                unvisited += [*self.predecessors[index], *latches.get(index, [])]
        return Loop(head, latches[head], body)


# Each trip is a load and its first waiter. A load that is still in flight ends with no waiter.
Trips = tuple[tuple[Instruction, Instruction | None], ...]


def longest(chains: Iterable[Trips]) -> Trips:
    return max(chains, key=len, default=())


@dataclass(frozen=True)
class Progress:
    """The trips that a warp has made, and those that each later wait would complete."""

    made: Trips = ()
    uncommitted: Trips = ()  # cp.async raises a scoreboard only when its group is committed.
    scoreboards: tuple[tuple[Trips, ...], ...] = ((),) * SCOREBOARDS  # The newest comes first.

    @staticmethod
    def worst(paths: list["Progress"]) -> "Progress":
        if len(paths) < 2:
            return paths[0] if paths else Progress()
        scoreboards = tuple(
            tuple(
                longest(queue[age] for queue in queues if age < len(queue))
                for age in range(max(map(len, queues)))
            )
            for queues in zip(*(path.scoreboards for path in paths), strict=True)
        )
        made = longest(path.made for path in paths)
        return Progress(made, longest(path.uncommitted for path in paths), scoreboards)

    def after(self, instruction: Instruction, ignored: str | None) -> "Progress":
        made, uncommitted, scoreboards = self.made, self.uncommitted, list(self.scoreboards)
        left_in_flight = dict.fromkeys(instruction.waits, 0)
        if found := re.search(r"DEPBAR\.LE SB(\d), (\w+)", instruction.text):
            left_in_flight.setdefault(int(found[1]), int(found[2], 16))
        for board, left in left_in_flight.items():
            if len(awaited := longest(scoreboards[board][left:])) > len(made):
                made = (*awaited[:-1], (awaited[-1][0], instruction))
            scoreboards[board] = scoreboards[board][:left]

        issued: Trips = ()
        counts = ignored is None or not re.search(ignored, str(instruction))
        if instruction.opcode in GLOBAL_LOADS and counts:
            issued = (*made, (instruction, None))
        elif instruction.opcode == "LDGSTS" and counts:
            uncommitted = (*made, (instruction, None))
        elif instruction.opcode == "LDGDEPBAR":
            issued, uncommitted = uncommitted, ()
        if instruction.sets is not None:
            scoreboards[instruction.sets] = (issued, *scoreboards[instruction.sets])
        return Progress(made, uncommitted, tuple(scoreboards))


def follow(flow: ControlFlow, within: set[int], ignored: str | None) -> dict[int, Progress]:
    """The worst progress after each of these instructions, on paths that stay among them."""
    after: dict[int, Progress] = {}
    for index in flow.order:
        if index in within:
            paths = [after[one] for one in sorted(flow.predecessors[index] & within)]
            after[index] = Progress.worst(paths).after(flow.kernel.instructions[index], ignored)
    return after


@dataclass
class Region:
    """A whole kernel, or one iteration of a loop with its inner loops."""

    instructions: list[Instruction]
    trips: Trips
    trips_before: Trips = ()
    depth: int = 0  # 1 for an outermost loop


def regions(kernel: Kernel, ignored: str | None = None) -> list[Region]:
    """The kernel, and then its loops in order of address."""
    flow = ControlFlow(kernel)
    whole = follow(flow, set(flow.order), ignored)
    reached = [kernel.instructions[index] for index in sorted(whole)]
    found = [Region(reached, longest(progress.made for progress in whole.values()))]
    for loop in flow.loops:
        iteration = follow(flow, loop.body, ignored)
        found.append(
            Region(
                [kernel.instructions[index] for index in sorted(loop.body)],
                trips=longest(iteration[latch].made for latch in loop.latches),
                trips_before=longest(whole[one].made for one in flow.predecessors[loop.head]),
                depth=sum(loop.head in other.body for other in flow.loops),
            )
        )
    return found


def unit_of(opcode: str) -> str:
    return next((unit for unit, names in UNITS.items() if re.fullmatch(names, opcode)), "other")


def describe(region: Region, lists_trips: bool) -> Iterator[str]:
    opcodes = Counter(instruction.opcode for instruction in region.instructions)
    units = Counter(map(unit_of, opcodes.elements()))
    size = f"{len(region.instructions)} instructions"
    if region.depth == 0:
        yield f"{size}, serial trips: {len(region.trips)}"
    else:
        first, last = region.instructions[0], region.instructions[-1]
        yield (
            f"loop {first.address:#x} to {last.address:#x}{f' ({last.line})' if last.line else ''}"
            f": {size}, serial trips: {len(region.trips)} in it, {len(region.trips_before)} before"
        )
    yield "  " + ", ".join(f"{count} {unit}" for unit, count in units.most_common())
    yield "  " + ", ".join(f"{count} {opcode}" for opcode, count in opcodes.most_common(12))
    if lists_trips:
        for load, waiter in region.trips:
            yield f"  {load} -> {waiter}"


def expression(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--kernel", type=expression, default="", help="matches kernels' names")
    parser.add_argument("--arch", default="", help="one architecture, such as sm_90")
    parser.add_argument("--trips", action="store_true", help="list each trip's load and waiter")
    parser.add_argument("--ignore", type=expression, help="matches loads that make no trip")
    options = parser.parse_args()
    kernels = list(read_kernels(options.file, options.kernel, options.arch))
    if not kernels:
        sys.exit(f"{options.file} holds no machine code of such a kernel")
    for kernel in kernels:
        print(f"{kernel.name}, {kernel.architecture}: {kernel.registers} registers")
        for region in regions(kernel, options.ignore):
            for line in describe(region, options.trips):
                print("  " * (1 + region.depth) + line)


if __name__ == "__main__":
    main()
