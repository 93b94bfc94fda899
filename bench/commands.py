#!/usr/bin/env python3
"""Times every command, export and container at three sizes, and prints one Markdown table.

Each cell is the shortest wall time and the peak anonymous memory. The last column compares the
ten-times input with the usual one: at most 10 is linear time, and 1 is memory that does not follow
the trace. Without captures it makes its own inputs. Memory is read from Linux's /proc.
"""

import argparse
import configparser
import re
import shutil
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TINY = 16 << 10
FRAME = 16
# The seconds between looks at memory.
POLL = 0.002

# Commands that write something for every packet or branch get inputs this many times smaller.
WORDY_SHARE = 16
WORDY = ["packets", "script", "calls", "lister", "export --to perfetto", "export --to parquet"]
EXPORTS = ["autofdo", "llvm", "bolt", "perf", "perfetto", "folded", "lcov", "parquet"]
COMMANDS = [
    *["info", "check", "packets", "script", "calls", "report", "report --html"],
    *(f"export --to {name}" for name in EXPORTS),
    *["pack", "lister"],
]
# One command for each way to read a capture: as sums, counts, stacks, and in order of time.
KINDS = ["check", "export --to autofdo", "report", "script"]
SHAPES = ["deep-recursion", "million-blocks", "dense-timestamps"]
# The CPUs of each recording, the ranges in a thread's turn, and the options of `busy_system`.
SYSTEMS = {
    "perf.data": (1, 10_000, []),
    "128 CPUs": (128, 1000, []),
    "128 CPUs, switch records": (128, 1000, ["switches"]),
    "3,000 processes": (8, 200, ["threads=4000"]),
}
BYTES_PER_RANGE = 0.8


@dataclass(frozen=True)
class Input:
    """The arguments that name a capture, and any file to pipe in."""

    words: list[str]
    piped: Path | None = None


@dataclass(frozen=True)
class Cost:
    seconds: float
    # None if the process ended too soon to tell.
    megabytes: float | None

    def __str__(self) -> str:
        memory = "" if self.megabytes is None else f", {self.megabytes:,.1f} MB"
        return f"{self.seconds * 1e3:,.0f} ms{memory}"


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)


def sections(folder: Path, key: str) -> Iterator[configparser.SectionProxy]:
    """The sections of a snapshot that have `key`."""
    for path in sorted(folder.glob("*.ini")):
        ini = configparser.ConfigParser(delimiters="=", interpolation=None)
        ini.read(path)
        yield from (section for section in ini.values() if key in section)


def elf_with_lines(address: int, code: bytes) -> bytes:
    """An AArch64 executable of `code`, with a line of source for every four instructions."""

    def unit(body: bytes) -> bytes:
        return struct.pack("<I", len(body)) + body

    # A compilation unit with a name, a line table, an address and a size.
    abbreviations = bytes([1, 0x11, 0, 0x03, 0x08, 0x10, 0x17, 0x11, 0x01, 0x12, 0x07, 0, 0, 0])
    info = unit(struct.pack("<HIBB4sIQQ", 4, 0, 8, 1, b"a.c", 0, address, len(code)))
    # With these parameters and no standard opcodes, the opcode 4 adds one line and 16 bytes.
    header = unit(bytes([16, 1, 1, 0, 2, 1, 0]) + b"a.c\0\0\0\0\0")
    rows = b"\0\x09\x02" + struct.pack("<Q", address) + b"\x01" + b"\x04" * (len(code) // 16) + b"\0\x01\x01"
    names = b"\0.text\0.debug_abbrev\0.debug_info\0.debug_line\0.shstrtab\0"
    contents = [code, abbreviations, info, unit(b"\x04\0" + header + rows), names]

    start = offset = 0x1000 + address % 0x1000
    table = bytes(64)
    for name, content in zip(names.split(b"\0")[1:], contents, strict=False):
        kind, flags, loaded = (1, 6, address) if content is code else (3 if content is names else 1, 0, 0)
        table += struct.pack("<IIQQQQIIQQ", names.index(name), kind, flags, loaded, offset, len(content), 0, 0, 1, 0)
        offset += len(content)
    head = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", 2, 183, 1, address, 64, 128, 0, 64, 56, 1, 64, 6, 5)
    head += struct.pack("<IIQQQQQQ", 1, 5, start, address, address, len(code), len(code), 0x1000)
    return (head.ljust(128, b"\0") + table).ljust(start, b"\0") + b"".join(contents)


class Maker:
    """Makes inputs in a folder, each when it is first needed."""

    def __init__(self, cstrace: Path, examples: Path, shapes: Path, folder: Path) -> None:
        self.cstrace, self.examples, self.shapes, self.folder = cstrace, examples, shapes, folder

    def make(self, name: str, size: int) -> Input:
        if name in SYSTEMS:
            return self.system(name, size)
        if name in SHAPES:
            return Input([str(self.snapshot(name, size))])
        folder = self.snapshot("plain", size)
        trace, elfs = folder / next(sections(folder, "format"))["file"], []
        for dump in sections(folder, "address"):
            elf = (folder / dump["file"]).with_suffix(".elf")
            elf.write_bytes(elf_with_lines(int(dump["address"], 0), (folder / dump["file"]).read_bytes()))
            elfs += ["--elf", str(elf)]
        snapshot = Input([str(folder), *elfs])
        if name == "bundle":
            run(self.cstrace, "pack", *snapshot.words, "-o", folder / "bundle.cstrace")
            return Input([str(folder / "bundle.cstrace")])
        source = next(sections(folder, "TRCCONFIGR"))
        registers = [f"--reg={name}={source[name]}" for name in ["TRCCONFIGR", "TRCIDR0", "TRCIDR2", "TRCIDR8"]]
        options = ["--protocol=etm4", "--framing=memory", *registers, *elfs]
        return {"snapshot": snapshot, "raw": Input([str(trace), *options]), "stdin": Input(["-", *options], trace)}[
            name
        ]

    def snapshot(self, shape: str, size: int) -> Path:
        """A shape with its trace cut or repeated to `size`."""
        folder = self.folder / f"{shape}-{size}"
        if not folder.exists():
            shutil.copytree(self.shapes / shape, folder)
            path = folder / next(sections(folder, "format"))["file"]
            trace = path.read_bytes()
            with path.open("wb") as file:
                file.writelines(trace[: (size - done) // FRAME * FRAME] for done in range(0, size, len(trace)))
        return folder

    def system(self, name: str, size: int) -> Input:
        folder, (cpus, ranges, options) = self.folder / f"{name}-{size}", SYSTEMS[name]
        if not folder.exists():
            ranges_per_turn = size / BYTES_PER_RANGE / cpus / 2
            drains, ranges = max(1, round(ranges_per_turn / ranges)), min(ranges, int(ranges_per_turn))
            run(self.examples / "busy_system", folder, cpus, drains, 2, ranges, *options)
        return Input([str(folder / "perf.data"), "--symfs", str(folder / "symfs")])


def anonymous_megabytes(pid: int) -> float | None:
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else None


def run_once(words: list[str], piped: Path | None, timeout: float, watch: bool) -> Cost | str:
    """The cost, or why there is none. Watching memory slows the command a little."""
    with tempfile.TemporaryFile() as errors:
        start, peak = time.perf_counter(), None
        cat = subprocess.Popen(["cat", piped], stdout=subprocess.PIPE) if piped else None
        with subprocess.Popen(
            words, stdin=cat.stdout if cat else None, stdout=subprocess.DEVNULL, stderr=errors
        ) as child:
            while watch and child.poll() is None and time.perf_counter() - start < timeout:
                time.sleep(POLL)
                peak = max(filter(None, [peak, anonymous_megabytes(child.pid)]), default=None)
            if watch and child.poll() is None:
                child.kill()
        seconds = time.perf_counter() - start
        if cat:
            cat.kill()
            cat.communicate()
        if child.returncode == 0:
            return Cost(seconds, peak if seconds > 5 * POLL else None)
        errors.seek(0)
        return f"over {timeout:g} s" if seconds >= timeout else errors.read().decode().strip().split("\n")[-1]


def measure(args: argparse.Namespace, command: str, given: Input, scratch: Path) -> Cost | str:
    words, output = [str(args.cstrace), *command.split()], scratch / "output"
    if command == "lister":
        words += ["-ss_dir", given.words[0], "-decode", "-logstdout"]
    else:
        words += [str(output)] if command == "report --html" else []
        words += ["-o", str(output)] if command.split()[0] in ["export", "pack"] else []
        words += [*given.words, *(["--threads", str(args.threads)] if args.threads else [])]

    def fresh_run(watch: bool) -> Cost | str:
        cost = run_once(words, given.piped, args.timeout, watch)
        shutil.rmtree(output) if output.is_dir() else output.unlink(missing_ok=True)
        return cost

    first = fresh_run(watch=True)
    if isinstance(first, str):
        return first
    # A long run is exact enough as it is.
    others = [fresh_run(watch=False) for _ in range(args.runs - 1 if first.seconds < 1 else 0)]
    return replace(first, seconds=min(cost.seconds for cost in [first, *others] if isinstance(cost, Cost)))


def growth(usual: Cost | str, large: Cost | str) -> str:
    if isinstance(usual, str) or isinstance(large, str):
        return ""
    memory = f", {large.megabytes / usual.megabytes:.1f}x" if large.megabytes and usual.megabytes else ""
    return f"{large.seconds / usual.seconds:.1f}x{memory}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def time_captures(args: argparse.Namespace, scratch: Path) -> None:
    print_row("Command", *args.captures)
    print_row("---", *["--:"] * len(args.captures))
    inputs = []
    for path in args.captures:
        symfs = path.parent / "symfs"
        inputs.append(Input([str(path), *(["--symfs", str(symfs)] if symfs.is_dir() else [])]))
    for command in (command for command in COMMANDS if re.search(args.only, command)):
        print_row(f"`{command}`", *(measure(args, command, given, scratch) for given in inputs))


def time_own_inputs(args: argparse.Namespace, scratch: Path) -> None:
    rows = [("snapshot", command) for command in COMMANDS]
    rows += [("perf.data", command) for command in ["info", *KINDS, "pack"]]
    rows += [(container, "check") for container in ["bundle", "raw", "stdin"]]
    rows += [(name, command) for name in [*SHAPES, *list(SYSTEMS)[1:]] for command in KINDS]
    if not args.shapes:
        args.shapes = scratch / "shapes"
        run(args.examples / "shapes", args.shapes, args.megabytes)
    print_row("Input", "Command", "Usual size", "Tiny", "Usual", "Ten times", "Growth")
    print_row("---", "---", *["--:"] * 5)
    maker, latest = Maker(args.cstrace, args.examples, args.shapes, scratch / "inputs"), ""
    for name, command in (row for row in rows if re.search(args.only, " ".join(row))):
        if name != latest:
            shutil.rmtree(maker.folder, ignore_errors=True)
            latest = name
        usual = (args.megabytes << 20) // (WORDY_SHARE if command in WORDY else 1)
        costs = [measure(args, command, maker.make(name, size), scratch) for size in [TINY, usual, 10 * usual]]
        print_row(name, f"`{command}`", f"{usual / 2**20:g} MB", *costs, growth(*costs[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", type=Path, nargs="*", help="time each command on these; symfs/ can lie beside one")
    parser.add_argument("--cstrace", type=Path, help="the command to time (default: build it)")
    parser.add_argument("--examples", type=Path, help="the folder of `shapes` and `busy_system` (default: build them)")
    parser.add_argument("--shapes", type=Path, help="a folder that `shapes` has written (default: write one)")
    parser.add_argument("--megabytes", type=int, default=16, help="the usual size of an input")
    parser.add_argument("--threads", type=int, help="how many to decode on (default: one per core)")
    parser.add_argument("--runs", type=int, default=3, help="how many runs each time is the shortest of")
    parser.add_argument("--timeout", type=float, default=60, help="the seconds after which a run is given up")
    parser.add_argument("--only", default="", help="keep the rows whose input and command match this pattern")
    args = parser.parse_args()
    build = ["cargo", "build", "--quiet", "--release", "--manifest-path", ROOT / "Cargo.toml"]
    if not args.cstrace:
        run(*build, "-p", "cstrace")
        args.cstrace = ROOT / "target/release/cstrace"
    if not args.examples and not args.captures:
        run(*build, "--example", "shapes", "--example", "busy_system")
        args.examples = ROOT / "target/release/examples"
    with tempfile.TemporaryDirectory() as scratch:
        (time_captures if args.captures else time_own_inputs)(args, Path(scratch))


if __name__ == "__main__":
    main()
