#!/usr/bin/env python3
"""Times `cstrace check` beside OpenCSD on snapshots, and prints the ratios.

cstrace is timed as a whole process, and OpenCSD by its decode loop alone. It needs a C compiler
and OpenCSD's development files. Without a snapshot it makes one of each hard shape of trace.
"""

import argparse
import configparser
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ETM4 = ["trcconfigr", "trctraceidr", "trcidr0", "trcidr1", "trcidr2", "trcidr8", "trcdevarch"]
ETM3 = ["etmcr", "etmtraceidr", "etmccer", "etmidr"]
# The start of a source's type, with OpenCSD's name for its decoder and the registers it takes.
PROTOCOLS = {
    "ETM4": ("ETMV4I", ETM4),
    "ETE": ("ETE", ETM4),
    "ETM3": ("ETMV3", ETM3),
    "PTM": ("PTM", ETM3),
    "PFT": ("PTM", ETM3),
    "STM": ("STM", ["stmtcsr"]),
}


def read_ini(path: Path) -> configparser.ConfigParser:
    ini = configparser.ConfigParser(delimiters="=", strict=False, interpolation=None)
    ini.read_string(path.read_text(encoding="utf-8-sig"))
    return ini


def peer_runs(folder: Path) -> Iterator[list[str]]:
    """The arguments of opencsd_count for each buffer of a snapshot."""
    index = read_ini(folder / "snapshot.ini")
    trace = read_ini(folder / index["trace"]["metadata"])
    devices = [read_ini(folder / name) for name in index["device_list"].values()]
    for section in trace["trace_buffers"]["buffers"].split(","):
        buffer = trace[section.strip()]
        others = {source for source, name in trace["source_buffers"].items() if name != buffer["name"]}
        own = [device for device in devices if device["device"]["name"].lower() not in others]
        layout = "raw" if buffer["format"] == "source_data" else "framed"
        yield [str(folder / buffer["file"]), layout, *describe(folder, own)]


def describe(folder: Path, devices: list[configparser.ConfigParser]) -> Iterator[str]:
    kinds = [device["device"]["type"].upper() for device in devices]
    profile = next((p for p in "MR" for kind in kinds if f"-{p}" in kind), "A")
    for device, kind in zip(devices, kinds, strict=True):
        for decoder, names in (known for start, known in PROTOCOLS.items() if kind.startswith(start)):
            registers = {key.split("(")[0]: value for key, value in device["regs"].items()}
            yield from (decoder, profile, *[*(registers.get(name, "0") for name in names), *"000000"][:7])
    dumps = {
        (str(folder / dump["file"]), dump["address"], dump.get("offset", "0"), dump.get("length", "0"))
        for device in devices
        for name, dump in device.items()
        if name.startswith("dump") and (folder / dump["file"]).exists()
    }
    for dump in sorted(dumps):
        yield from ("dump", *dump)


def output(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def time_check(cstrace: Path, folder: Path, threads: int) -> tuple[float, int]:
    """One run's seconds and instructions."""
    command = [str(cstrace), "check", "--json", "--threads", str(threads), str(folder)]
    start = time.perf_counter()
    done = subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start, json.loads(done.stdout)["instructions"]


def compare(peer: Path, cstrace: Path, folder: Path, threads: list[int], runs: int) -> list[float]:
    buffers = [output(peer, *arguments).split() for arguments in peer_runs(folder)]
    version, instructions = buffers[0][0], sum(int(buffer[1]) for buffer in buffers)
    seconds = sum(float(buffer[3]) for buffer in buffers)
    # Alternating the thread counts spreads any noise evenly over them.
    rounds = [[time_check(cstrace, folder, count) for count in threads] for _ in range(runs)]
    medians = [statistics.median(taken for taken, _ in column) for column in zip(*rounds, strict=True)]
    ratios = [seconds / median for median in medians]
    cells = "".join(f"{median * 1e3:10.1f} ms {ratio:6.1f}x" for median, ratio in zip(medians, ratios, strict=True))
    counted = rounds[0][0][1]
    differs = "" if counted == instructions else f"  ({counted} instructions, OpenCSD {instructions})"
    name = folder.parent.name if folder.name == "snapshot" else folder.name
    print(f"{name:20} {version:>7} {seconds * 1e3:9.0f} ms{cells}{differs}", flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshots", type=Path, nargs="*")
    parser.add_argument("--cstrace", type=Path, help="the command to time (default: build it)")
    parser.add_argument("--runs", type=int, default=11, help="how many runs each median is of")
    parser.add_argument("--path", type=Path, help="the capture whose path the shapes trace (default: a random one)")
    parser.add_argument("--megabytes", type=int, default=32, help="the size of each shape")
    args = parser.parse_args()
    cargo = ["--quiet", "--release", "--manifest-path", ROOT / "Cargo.toml"]
    if not args.cstrace:
        output("cargo", "build", *cargo, "-p", "cstrace")
    cstrace = args.cstrace or ROOT / "target/release/cstrace"
    threads = sorted({1, os.cpu_count() or 1})

    with tempfile.TemporaryDirectory() as scratch:
        peer, shapes = Path(scratch, "opencsd_count"), Path(scratch, "shapes")
        output("cc", "-O2", ROOT / "bench/opencsd_count.c", "-lopencsd_c_api", "-o", peer)
        if not args.snapshots:
            path = [args.path] if args.path else []
            output("cargo", "run", *cargo, "--example", "shapes", shapes, args.megabytes, *path)
        snapshots = args.snapshots or sorted(shapes.iterdir())
        print(f"{'':20} {'OpenCSD':>20}" + "".join(f"{f'{count} thread(s)':>21}" for count in threads))
        rows = [compare(peer, cstrace, folder.resolve(), threads, args.runs) for folder in snapshots]
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print(f"{'geometric mean':41}" + "".join(f"{mean:20.1f}x" for mean in means))


if __name__ == "__main__":
    main()
