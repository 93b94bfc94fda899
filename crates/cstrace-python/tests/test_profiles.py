"""Profiles: merging, keeping and exporting."""

import pickle
from pathlib import Path

import cstrace
import pyarrow as pa
import pytest
from support import HERE, PUBLIC, WORKLOADS, build, command, contents, record, snapshot

pytestmark = pytest.mark.filterwarnings("ignore:.*recorded under an emulator", "ignore:.*offsets in raw code")


@pytest.mark.parametrize("format", ["autofdo", "llvm", "bolt"])
def test_a_merged_profile_exports_as_the_command_does(format: cstrace.Format, recording: Path, tmp_path: Path) -> None:
    other_build = record(build(tmp_path, step=2), 9, tmp_path / "other.data")
    paths = [recording, other_build, recording, WORKLOADS / "cc1/snapshot"]
    command("export", "--to", format, *paths, "-o", tmp_path / "theirs")
    profiles = [cstrace.open(path).profile() for path in paths]
    merged = pickle.loads(pickle.dumps(cstrace.Profile.merge(profiles)))
    written = merged.export(format, tmp_path / "ours")
    assert contents(tmp_path / "ours") == contents(tmp_path / "theirs")
    assert sorted(written) == sorted((tmp_path / "ours").iterdir())
    assert sum(path.name.startswith("steps-") for path in written) == 2

    backwards = sum(reversed(profiles), cstrace.Profile())
    assert backwards == merged != profiles[0] and backwards.to_bytes() == merged.to_bytes()
    assert (merged.captures, merged.instructions) == (4, sum(cstrace.open(it).check().instructions for it in paths))


def test_losses_stay_with_a_profile(tmp_path: Path) -> None:
    capture = cstrace.open(snapshot(tmp_path / "cut", "lua", slice(100, 50_000)))
    with pytest.warns(cstrace.LossWarning, match="no-sync") as caught:
        profile = capture.profile()
    assert caught[0].filename == __file__
    twice = {cstrace.Lost(it.cause, it.file, 2 * it.count, 2 * it.bytes) for it in capture.check().gaps}
    assert set(pickle.loads(pickle.dumps(profile + profile)).losses) == twice
    with pytest.raises(cstrace.Error, match="nothing was decoded.*missing-code"):
        cstrace.open(PUBLIC / "simpleperf/perf_kernel.data").profile()


def test_a_pickle_of_version_1_still_opens(tmp_path: Path) -> None:
    """It holds `steps 5` with its C library, the demo, and the demo with some code missing. Never write it again."""
    stored = pickle.loads((HERE / "profile-version-1.pickle").read_bytes())
    assert [binary.instructions for binary in stored.binaries] == [1592, 277, 38, 36]
    assert (stored.captures, stored.losses) == (3, [cstrace.Lost("missing-code", None, 1, 8)])
    blocks = pa.table(stored.blocks()).select(["address", "bytes", "instructions", "isa", "branch", "runs", "taken"])
    assert (0x760, 40, 10, "A64", "jump", 7, 5) in [tuple(row.values()) for row in blocks.to_pylist()]
    edges = pa.table(stored.edges()).select(["from_address", "to_build_id", "to_address", "kind", "count"])
    into_library = (0x63C, stored.binaries[0].build_id, 0x46464, "indirect-jump", 4)
    assert into_library in [tuple(row.values()) for row in edges.to_pylist()]
    stored.export("bolt", tmp_path)
    assert "B 7b4 754 4 0" in (tmp_path / "steps.txt").read_text().splitlines()


def test_damaged_bytes_are_refused(tmp_path: Path) -> None:
    data = cstrace.demo(tmp_path / "demo").profile().to_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(cstrace.Error, match=r"^kept: (is not a stored|is damaged|has format)"):
                cstrace.Profile.from_bytes(damaged, "kept")
    newer = pickle.dumps(cstrace.Profile.from_bytes(data)).replace(b"profile\n\x01", b"profile\n\x02")
    with pytest.raises(cstrace.Error, match="has format 2, and this cstrace reads up to 1"):
        pickle.loads(newer)


def test_counts_never_wrap(tmp_path: Path) -> None:
    profile = cstrace.demo(tmp_path / "demo").profile()
    with pytest.raises(OverflowError):
        for _ in range(64):
            profile += profile


def test_an_export_replaces_no_input(recording: Path, tmp_path: Path) -> None:
    named = tmp_path / "steps.txt"
    named.write_bytes(recording.read_bytes())
    profile = cstrace.Profile() + cstrace.open(named).profile()
    with pytest.raises(cstrace.Error, match="steps.txt: is an input"):
        profile.export("bolt", tmp_path)
    with pytest.raises(cstrace.Error, match="steps.txt: is an input"):
        pickle.loads(pickle.dumps(profile)).export("bolt", tmp_path, keep=[named])
    assert contents(tmp_path) == {"steps.txt": recording.read_bytes()}
    with pytest.raises(cstrace.Error, match="the profile is empty"):
        cstrace.Profile().export("bolt", tmp_path)
