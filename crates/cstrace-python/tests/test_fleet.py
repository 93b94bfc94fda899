"""The Ray job, on real clusters that keep to loopback."""

import os
import random
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pytest
from support import HERE, PUBLIC, build, command, contents, record, run, snapshot, wait_until

JOB = [sys.executable, "-m", "cstrace.fleet"]
FRAME = 16


@pytest.fixture
def reports(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    folder = tmp_path / "reports"
    folder.mkdir()
    monkeypatch.setenv("REPORTS", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(HERE / "site"))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.chdir(tmp_path)
    yield folder
    assert not (folder / "outside").exists(), (folder / "outside").read_text()


def two_hundred(folder: Path) -> list[Path]:
    """All differ: runs of two builds with one name, and windows on four programs."""
    programs = [build(folder / f"build-{step}", step) for step in (1, 2)]
    paths = [record(programs[at % 2], 2 + at, folder / f"{at}.data") for at in range(24)]
    choose = random.Random(1)
    for at in range(24, 200):
        start = choose.randrange(0, 3_000_000, FRAME)
        part = slice(start, start + choose.randrange(20_000, 100_000, FRAME))
        workload = ["sqlite", "lua", "gzip", "cc1"][at % 4]
        paths.append(snapshot(folder / ("victim" if at == 100 else str(at)), workload, part))
    choose.shuffle(paths)
    return [path.relative_to(folder) for path in paths]


def listening(session: int) -> set[str]:
    """The addresses that the processes of a session accept connections on, as the kernel writes them."""
    sockets = set()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.getsid(int(process.name)) == session:
                sockets |= {os.readlink(file) for file in (process / "fd").iterdir()}
        except OSError:
            continue
    rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()[1:]]
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def test_two_hundred_captures_with_bad_ones_and_killed_workers(tmp_path: Path, reports: Path) -> None:
    good = two_hundred(tmp_path)
    for name in ("autofdo", "bolt"):
        command("export", "--to", name, *good, "-o", f"command-{name}")
    Path("garbage").write_bytes(b"PERFILE2" + bytes(range(200)))
    snapshot(tmp_path / "poison", "lua", slice(50_000))
    snapshot(tmp_path / "empty", "lua", slice(0))
    listed = ["missing", *good[:50], "poison", "garbage", *good[50:-1], "empty"]
    Path("list").write_text("".join(f"{path}\n" for path in listed))

    words = [*JOB, str(good[-1]), "--list=list", "--autofdo=autofdo", "--bolt=bolt", "--workers=3", "--retries=2"]
    with Path("said").open("w") as said, subprocess.Popen(words, stderr=said, start_new_session=True) as job:
        try:
            doomed = {reports / "decoder", reports / "merger"}
            while doomed:
                wait_until(lambda: any(map(Path.is_symlink, doomed)) or job.poll() is not None)
                assert job.poll() is None, Path("said").read_text()
                addresses, worker = listening(job.pid), next(filter(Path.is_symlink, doomed))
                os.kill(int(os.readlink(worker)), signal.SIGKILL)
                doomed.remove(worker)
            assert job.wait(120) == 0, Path("said").read_text()
        finally:
            job.terminate()
    assert addresses and addresses <= {"0100007F", "0000000000000000FFFF00000100007F", "0" * 25 + "1000000"}

    for name in ("autofdo", "bolt"):
        assert contents(Path(name)) == contents(Path(f"command-{name}"))
    assert sum(name.startswith("steps-") for name in contents(Path("bolt"))) == 2
    lines = [line.removeprefix("cstrace: ") for line in Path("said").read_text().splitlines()]
    skipped = dict(line.split(": skipped: ") for line in lines if ": skipped: " in line)
    assert sorted(skipped) == ["empty", "garbage", "missing", "poison"]
    assert "No such file" in skipped["missing"] and "worker died every time" in skipped["poison"]
    assert not any("Unhandled error" in line for line in lines)
    assert lines[-1] == "merged 200 of 204 captures"
    assert any(line.startswith("victim: ") and "no-sync" in line for line in lines)
    decoded = Counter((reports / "decoded").read_text().split())
    assert decoded == Counter(path.name for path in good) + Counter(victim=1, poison=3)
    assert Counter((reports / "merged").read_text().split())["64"] == 200 // 64 + 1


ON_A_RUNNING_CLUSTER = """
import os, subprocess, sys
import cstrace, cstrace.fleet as fleet

lossy, whole = sys.argv[1:]
with fleet.local_cluster(workers=2):
    import ray

    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    cstrace.demo("demo")
    result = fleet.merge(["demo", lossy, "demo"], strict=True, threads=64)
    assert result.profile == cstrace.open("demo").profile() + cstrace.open("demo").profile()
    assert [(it.path, " gaps (" in it.error) for it in result.skipped] == [(lossy, True)]
    assert fleet.merge([]).profile == cstrace.Profile()
    assert fleet.merge([whole], dso=iter(["steps"])).profile == cstrace.open(whole, dso="steps").profile()

    address = ray.get_runtime_context().gcs_address
    job = [sys.executable, "-m", "cstrace.fleet", "--address", address, "--llvm=out", "--strict", whole, lossy]
    done = subprocess.run(job, capture_output=True, text=True)
    assert done.returncode == 1 and "nothing was written: 1 of 2" in done.stderr, done.stderr
    assert not os.path.exists("out")
"""


def test_the_function_and_the_command_on_a_running_cluster(reports: Path, recording: Path) -> None:
    run(sys.executable, "-c", ON_A_RUNNING_CLUSTER, PUBLIC / "snapshots/juno_r1_1", recording)
    assert (reports / "decoded").read_text().split().count("demo") == 2


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["a.data"], "at least one of --autofdo"),
        (["a.data", "--bolt=out", "--cpu=x"], "write a number"),
        (["a.data", "--bolt=out", "--symfs=nowhere"], "nowhere: is not a folder"),
        (["a.data", "--bolt=out", "--llvm=out"], "a folder of its own"),
        (["a.data", "--bolt=/dev/null/out"], "/dev/null: is not a folder"),
        (["--list=nowhere", "--bolt=out"], "No such file"),
    ],
)
def test_mistakes_are_found_before_a_cluster_starts(words: list[str], text: str, reports: Path) -> None:
    done = subprocess.run([*JOB, *words], capture_output=True, text=True, check=False)
    assert done.returncode != 0 and text in done.stderr and "Traceback" not in done.stderr
