#!/usr/bin/env python3
"""Times the Python package beside Rust and beside `perf script -s`, and checks that all three agree.

Run it with a Python that has the cstrace wheel and pyarrow. A workload is a folder with `perf.data`
and `symfs/`. Rust takes every range through a sink and adds up its fields. Python takes them as
pyarrow batches with the usual columns. Both are timed from opening the capture to the last range.
Against perf, both sides are whole processes that count branches. perf takes minutes.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cstrace
import pyarrow as pa

ROOT = Path(__file__).resolve().parent.parent

# About the least that a perf script can do. A limit of 0 is none.
PERF_SCRIPT = """
import os
count = 0
def process_event(event):
    global count
    count += 1
    if count == {limit}:
        trace_end()
        os._exit(0)
def trace_end():
    print(count, flush=True)
"""


def rows(table: cstrace.Table) -> int:
    return sum(batch.num_rows for batch in pa.RecordBatchReader.from_stream(table))


def sums(capture: cstrace.Capture) -> list[int]:
    """What the Rust program prints."""
    import pyarrow.compute as pc

    total = [0] * 5
    for batch in pa.RecordBatchReader.from_stream(capture.ranges()):
        more = [pc.sum(batch[name]).as_py() for name in ("start", "bytes", "instructions", "taken")]
        total = [(old + new) % 2**64 for old, new in zip(total, [batch.num_rows, *more], strict=True)]
    return total


JOBS: dict[str, Callable[[cstrace.Capture], int]] = {
    "ranges": lambda capture: rows(capture.ranges()),
    "branches": lambda capture: rows(capture.branches()),
    "events": lambda capture: sum(event.kind == "range" for event in capture.events()),
}


@dataclass
class Run:
    """What a process printed, and what it took as a whole."""

    words: list[str]
    seconds: float
    cpu_seconds: float


def run(*command: object) -> Run:
    # pyarrow imports NumPy, whose threads would spin beside the decoder's for a while.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    start, before = time.perf_counter(), os.times()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Run(done.stdout.split(), time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4]))


def python(job: str, workload: Path, threads: int) -> Run:
    """It prints its count, its peak memory in MB, and the job's seconds."""
    return run(sys.executable, __file__, "--job", job, "--threads", threads, workload)


def child(job: str, workload: Path, threads: int) -> None:
    start = time.perf_counter()
    count = JOBS[job](cstrace.open(workload / "perf.data", symfs=workload / "symfs", threads=threads))
    seconds = time.perf_counter() - start
    print(count, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) >> 10, seconds)


def against_rust(workload: Path, args: argparse.Namespace) -> None:
    expected = sums(cstrace.open(workload / "perf.data", symfs=workload / "symfs"))
    for threads in sorted({1, args.threads}):
        command = [args.rust, workload / "perf.data", workload / "symfs", threads]
        rounds = [(run(*command), python("ranges", workload, threads)) for _ in range(args.runs)]
        if any([*map(int, rust.words[:5]), int(ours.words[0])] != [*expected, expected[0]] for rust, ours in rounds):
            raise SystemExit(f"{workload}: Python and Rust have different ranges")
        rust, ours = (statistics.median(float(it.words[-1]) for it in side) for side in zip(*rounds, strict=True))
        print(
            f"{workload.name:8} {expected[0]:13,} ranges, {threads} thread(s): Rust {rust * 1e3:6.0f} ms,"
            f" Python {ours * 1e3:6.0f} ms, {rust / ours:.2f} of the rate, {rounds[0][1].words[1]} MB"
        )


def against_perf(workload: Path, args: argparse.Namespace) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".py") as script:
        print(PERF_SCRIPT.format(limit=args.perf_limit), file=script, flush=True)
        inputs = ["-i", workload / "perf.data", "--symfs", workload / "symfs"]
        perf = run("perf", "script", *inputs, "--itrace=b", "-s", script.name)
    ours, ranges = (python(job, workload, args.threads) for job in ("branches", "ranges"))
    count, counted = int(ours.words[0]), int(perf.words[0])
    is_cut = counted == args.perf_limit
    # perf drops the last few branches of a buffer.
    if not is_cut and not 0 <= count - counted < 20:
        raise SystemExit(f"{workload}: {count} branches, and perf has {counted}")
    # By its CPU time, perf is not blamed for a busy machine.
    theirs = min(perf.seconds, perf.cpu_seconds) * count / counted
    print(
        f"{workload.name:8} {count:13,} branches (perf {'stopped at ' * is_cut}{counted:,}): perf {theirs:.1f} s,"
        f" branches() {ours.seconds:.2f} s, {theirs / ours.seconds:.0f}x, {ours.words[1]} MB;"
        f" ranges() {ranges.seconds:.2f} s, {theirs / ranges.seconds:.0f}x"
    )


def events(workload: Path, args: argparse.Namespace) -> None:
    count, megabytes, seconds = map(float, python("events", workload, args.threads).words)
    print(f"{workload.name:8} {count:13,.0f} range events: {seconds / count * 1e9:.0f} ns each, {megabytes:.0f} MB")


def tiny() -> None:
    def once(folder: str) -> float:
        start = time.perf_counter()
        rows(cstrace.open(folder).ranges())
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        cstrace.demo(folder)
        seconds = statistics.median(once(folder) for _ in range(101))
    bare, imported = (min(run(sys.executable, "-c", code).seconds for _ in range(5)) for code in ("", "import cstrace"))
    print(f"the demo, from open to the last batch: {seconds * 1e3:.2f} ms; import {(imported - bare) * 1e3:.0f} ms")


def main() -> None:
    parts = {"rust": against_rust, "perf": against_perf, "events": events}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", type=Path, nargs="*", help="with none, it times the demo capture")
    parser.add_argument("--only", choices=parts, action="append", help="the comparisons to make (default: all)")
    parser.add_argument("--rust", type=Path, help="the example range_sums (default: build it)")
    parser.add_argument("--runs", type=int, default=5, help="how many runs each median is of")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--perf-limit", type=int, default=0, help="stop perf after so many samples, and scale its time")
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        return child(args.job, args.workloads[0], args.threads)
    if not args.workloads:
        return tiny()
    for part in args.only or parts:
        if part == "rust" and not args.rust:
            example = ["-p", "cstrace-python", "--features", "extension", "--example", "range_sums"]
            run("cargo", "build", "--release", "--manifest-path", ROOT / "Cargo.toml", *example)
            args.rust = ROOT / "target/release/examples/range_sums"
        for workload in args.workloads:
            parts[part](workload.resolve(), args)


if __name__ == "__main__":
    main()
