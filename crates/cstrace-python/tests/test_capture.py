"""Opening, totals, events and symbols."""

import dataclasses
import json
import pickle
from collections import Counter
from pathlib import Path
from typing import Any

import cstrace
import pytest
from support import HERE, PUBLIC, WORKLOADS, command, run, truth

JUNO = PUBLIC / "snapshots/juno_r1_1"
LUA = WORKLOADS / "lua"


def plain(value: Any) -> Any:
    """As the command's JSON has it, which leaves out what does not apply."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items() if item not in (None, {}) and item is not False}
    return [plain(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("path", "options", "flags"),
    [
        (JUNO, {}, []),
        (JUNO, {"cpu": [0, "3-5"], "threads": 3}, ["--cpu=0,3-5"]),
        (PUBLIC / "snapshots/TC2", {"time": (None, 562536970000)}, ["--time=,562.53697"]),
        (PUBLIC / "simpleperf/perf_kernel.data", {}, None),
        (LUA / "perf.data", {"symfs": LUA / "symfs", "dso": "libc.so.6"}, [f"--symfs={LUA}/symfs", "--dso=libc.so.6"]),
        (
            PUBLIC / "cortex-m/sigrok/lpc1769.swo",
            {"core": "cortex-m3", "first_frame": 5, "reg": {"ETMCR": 0x880}, "protocol": "2=etm3"},
            None,
        ),
        (
            PUBLIC / "cortex-m/aimonen/itm_only.bin",
            {"protocol": ["itm"], "framing": "none", "aligned": True},
            ["--protocol=itm", "--framing=none", "--aligned"],
        ),
    ],
)
def test_check_is_the_commands(path: Path, options: cstrace.Options, flags: list[str] | None) -> None:
    check = cstrace.open(path, **options).check()
    if flags is None:
        # With no code, the command fails.
        assert check.instructions == 0 and "missing-code" in {loss.cause for loss in check.gaps}
    else:
        assert plain(dataclasses.asdict(check)) == json.loads(command("check", "--json", path, *flags))


def test_raw_trace_with_elf_files_at_their_addresses() -> None:
    ran, gzip = truth("gzip"), WORKLOADS / "gzip"
    elves = [(gzip / f"symfs{mapping['path']}", mapping["start"]) for mapping in ran["mappings"]]
    registers = ["TRCCONFIGR=0x841", "TRCIDR0=0x28000ea1", "TRCIDR2=0x1088", "TRCIDR8=0"]
    capture = cstrace.open(gzip / "raw.bin", protocol="ete", reg=registers, elf=elves)
    assert capture.check().instructions == ran["instructions"]
    assert len(cstrace.open(gzip / "raw.bin", protocol="ete", elf=elves[0]).images) == 1


def test_where_replaces_only_what_it_names() -> None:
    capture = cstrace.open(JUNO, cpu=iter([1]))
    by_cpu = [source.instructions for source in cstrace.open(JUNO).check().sources]
    assert capture.where(threads=1).check().instructions == by_cpu[1]
    assert capture.where(cpu=0).check().instructions == by_cpu[0]
    assert capture.where(cpu=None).check().instructions == sum(by_cpu)


def test_errors_name_the_file_and_the_cause(tmp_path: Path) -> None:
    path = tmp_path / "no\x1b[2J\udcff.data"
    with pytest.raises(cstrace.Error) as raised:
        cstrace.open(path)
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.path == str(path) and "No such file" in error.cause
    assert str(error).isprintable() and error.cause in str(error)
    with pytest.raises(cstrace.Error, match="nowhere: is not a folder"):
        cstrace.open(JUNO, symfs="nowhere")
    with pytest.raises(cstrace.Error, match="juno_r1_1: .* gaps .*missing-code"):
        cstrace.open(JUNO, strict=True).check()


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"simfs": "/"}, TypeError, "no option 'simfs'"),
        ({"threads": 0}, ValueError, "at least one"),
        ({"cpu": "7-4"}, ValueError, "a range such as"),
        ({"pid": []}, ValueError, "pid is empty"),
        ({"time": "2,1"}, ValueError, "stops before it starts"),
        ({"time": (1.5, 2.5)}, TypeError, "whole nanoseconds"),
        ({"protocol": "etm9"}, ValueError, "the protocols are"),
        ({"framing": "swo", "first_frame": 1}, ValueError, "only one"),
    ],
)
def test_bad_options(options: cstrace.Options, kind: type[Exception], text: str) -> None:
    with pytest.raises(kind, match=text):
        cstrace.open(JUNO, **options)


def test_the_demo_has_the_commands_events(tmp_path: Path) -> None:
    shown = command("demo", tmp_path / "theirs").split("\n\n")[1]
    events = list(cstrace.demo(tmp_path / "ours").events())
    assert [f"  {event}" for event in events] == shown.splitlines()
    first = next(event for event in events if event.kind == "range")
    assert (first.start, first.end, first.instructions, first.taken) == (0x400000, 0x400010, 4, True)
    assert (first.fields["kind"], first.file_offset, first.cpu, first.time) == ("call", 0, 0, None)
    assert [event.ticks for event in events if event.kind == "timestamp"] == [1000, 1012, 1031]
    [exception] = [event for event in events if event.kind == "exception"]
    assert (exception.fields["name"], exception.start) == ("IRQ", None)


@pytest.mark.parametrize("name", ["juno_r1_1", "TC2", "itm_only_raw", "stm_only"])
def test_events_add_up_to_the_check(name: str) -> None:
    capture = cstrace.open(PUBLIC / "snapshots" / name)
    check, events = capture.check(), capture.events()
    assert not events.losses
    with pytest.warns(cstrace.LossWarning, match=f"{name}: {sum(loss.count for loss in check.gaps):,} gaps"):
        kept = list(events)
    assert {(loss.cause, loss.count) for loss in events.losses or []} == {(it.cause, it.count) for it in check.gaps}
    kinds = Counter(event.kind for event in kept)
    counts = [kinds[kind] for kind in ("exception", "message", "sample", "watchpoint")]
    assert counts == [check.exceptions, check.messages, check.samples, check.watchpoints]
    for source in check.sources:
        assert sum(event.instructions or 0 for event in kept if event.source == source.name) == source.instructions
    gaps = Counter(event.fields["cause"] for event in kept if event.kind == "gap")
    assert gaps.total() == sum(loss.count for loss in check.gaps if loss.by_source)


def test_messages_have_the_commands_data() -> None:
    path = PUBLIC / "snapshots/stm_only"
    lines = map(json.loads, command("script", "--json", "--messages=bytes", path).splitlines())
    theirs = [(it["master"], it["channel"], int(it["data"] or "0", 16)) for it in lines if it["event"] == "message"]
    with pytest.warns(cstrace.LossWarning):
        fields = [event.fields for event in cstrace.open(path).events("message")]
    assert theirs and [(it["master"], it["port"], it["data"]) for it in fields] == theirs
    with pytest.raises(ValueError, match="the kinds are range, "):
        cstrace.open(path).events("ranges")


def test_symbols_and_lines(recording: Path) -> None:
    with pytest.warns(UserWarning, match="recorded under an emulator"):
        capture = cstrace.open(recording)
    symbols, program = capture.symbols("steps"), recording.with_name("steps")
    [collatz] = [function for function in symbols.functions() if function.name == "collatz"]
    address = symbols.address(collatz.file_offset)
    assert address and f"{address:016x} T collatz" in run("aarch64-linux-gnu-nm", program)
    assert symbols.file_offset(address) == collatz.file_offset
    assert (symbols.function(collatz.file_offset + 4), symbols.function(1 << 40)) == (collatz, None)

    lines = (HERE / "steps.c").read_text().splitlines()
    inner, outer = (next(at for at, line in enumerate(lines, 1) if text in line) for text in ("in t", "calls t"))
    source = str(HERE / "steps.c")
    inlined = [cstrace.Frame("triple", source, inner), cstrace.Frame("collatz", source, outer)]
    assert inlined in [symbols.frames(collatz.file_offset + at) for at in range(0, collatz.size, 4)]

    entries = [
        it for it in capture.events("range") if (it.image, it.file_offset) == (str(program), collatz.file_offset)
    ]
    assert [(event.function, event.comm) for event in entries] == [("collatz", "steps")] * 49
    [image] = [image for image in capture.images if image.name == str(program)]
    assert image.build_id and image.build_id in run("aarch64-linux-gnu-readelf", "-n", program)
    assert collatz in capture.symbols(image.build_id).functions()
    with pytest.raises(cstrace.Error, match="none of its images is called eps"):
        capture.symbols("eps")
    with pytest.raises(cstrace.Error, match="/opt/traced/libc.so.6"):
        cstrace.open(LUA / "perf.data").symbols("libc.so.6")
