"""The wheel as users get it, and the guide as they read it."""

import os
import re
import shutil
import sys
import venv
from pathlib import Path

import pytest
from support import HERE, ROOT, WORKLOADS, contents, record, run, truth

WHEEL = Path(os.environ["WHEEL"])


def test_the_wheel_decodes_a_workload_in_a_fresh_environment(tmp_path: Path) -> None:
    assert "-cp311-abi3-" in WHEEL.name
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", WHEEL)
    shutil.copytree(WORKLOADS / "sqlite", tmp_path / "sqlite")
    script = """import cstrace, os
capture = cstrace.open(symfs="symfs")
print(os.path.dirname(cstrace.__file__), capture.check().instructions, capture.profile().instructions)
print(sum(map(len, capture.branches())) > capture.check().taken_branches)"""
    package, *answers = run(python, "-I", "-c", script, cwd=tmp_path / "sqlite").split()
    assert answers == [str(truth("sqlite")["instructions"])] * 2 + ["True"]
    assert Path(package).is_relative_to(tmp_path) and Path(package, "py.typed").exists()


def test_the_stubs_are_those_of_the_module(tmp_path: Path) -> None:
    run(sys.executable, "-m", "mypy.stubtest", "cstrace._native", cwd=tmp_path)


def test_the_guide_runs(recording: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "reports").mkdir()
    monkeypatch.setenv("REPORTS", str(tmp_path / "reports"))
    monkeypatch.setenv("PYTHONPATH", str(HERE / "site"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    shutil.copy(recording, tmp_path)
    record(recording.with_name("steps"), 7, tmp_path / "other.data")
    (tmp_path / "symfs").mkdir()
    for folder in (recording.parent, Path("/usr/aarch64-linux-gnu")):
        link = tmp_path / "symfs" / folder.relative_to("/")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)

    guide = (ROOT / "docs/python.md").read_text()
    python, shell = ("".join(re.findall(f"```{kind}\n(.*?)```", guide, re.DOTALL)) for kind in ("python", "sh"))
    printed = run(sys.executable, "-c", python, cwd=tmp_path)
    assert "collatz" in printed and "lost.data No such file" in printed
    [proof] = re.findall("`(python -c .*)`", guide)
    assert "instructions=38" in run("sh", "-ec", f"{proof}\n{shell}", cwd=tmp_path)
    assert contents(tmp_path / "autofdo") == contents(tmp_path / "profiles") != {}
    assert not (tmp_path / "reports/outside").exists()
