"""Where the tests' inputs are, and the command that they hold the package against."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
COMMAND = Path(os.environ.get("CSTRACE", ROOT / "target/release/cstrace"))
WORKLOADS = Path(os.environ["WORKLOADS"])
PUBLIC = Path(os.environ["SHARED"]) / "captures"


def run(*words: object, cwd: Path | None = None) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, cwd=cwd, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(*words: object) -> str:
    return run(COMMAND, *words)


def truth(workload: str) -> Any:
    """What really ran."""
    return json.loads((WORKLOADS / workload / "truth.json").read_text())


def contents(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def snapshot(folder: Path, workload: str, part: slice, copies: int = 1) -> Path:
    """A workload's snapshot with a `part` of its trace, so many times over."""
    folder.mkdir()
    source = WORKLOADS / workload / "snapshot"
    for file in source.iterdir():
        if file.stem != "trace":
            (folder / file.name).symlink_to(file)
    (folder / "trace.bin").write_bytes((source / "trace.bin").read_bytes()[part])
    files = ",".join(["trace.bin"] * copies)
    (folder / "trace.ini").write_text((source / "trace.ini").read_text().replace("trace.bin", files))
    return folder


def build(folder: Path, step: int = 1) -> Path:
    folder.mkdir(exist_ok=True)
    run("aarch64-linux-gnu-gcc", "-O1", "-g", f"-DSTEP={step}", HERE / "steps.c", "-o", folder / "steps")
    return folder / "steps"


def record(program: Path, argument: int, output: Path) -> Path:
    emulate = ["--emulate", "--sysroot", "/usr/aarch64-linux-gnu", "--buildid-dir", output.parent / "cache"]
    command("record", *emulate, "-o", output, "--", program, argument)
    return output


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
