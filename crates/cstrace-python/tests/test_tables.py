"""Tables, with the programs that take them."""

import json
import sys
from pathlib import Path

import cstrace
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import PUBLIC, WORKLOADS, command, run, snapshot, truth

pytestmark = pytest.mark.filterwarnings("ignore:.*recorded under an emulator")
lossy = pytest.mark.filterwarnings("ignore::cstrace.LossWarning")
MORE = ("+comm", "+level", "+isa", "+build_id", "+file_offset", "+address", "+function", "+file", "+line")


def frame(table: cstrace.Table) -> pl.DataFrame:
    """By way of pyarrow, which checks every buffer."""
    checked = pa.table(table)
    checked.validate(full=True)
    return pl.DataFrame(checked).cast({pl.Categorical: pl.String})


@pytest.mark.parametrize("name", ["sqlite", "lua", "gzip", "cc1"])
def test_ranges_are_what_ran(name: str) -> None:
    ranges = cstrace.open(WORKLOADS / name / "perf.data", symfs=WORKLOADS / name / "symfs").ranges()
    [sums] = duckdb.sql("SELECT sum(instructions), sum(bytes), count(*) FILTER (taken) FROM ranges").fetchall()
    ran = truth(name)
    assert sums == (ran["instructions"], 4 * ran["instructions"], ran["taken_branches"])
    assert ranges.losses == []


@lossy
@pytest.mark.parametrize("name", ["juno_r1_1", "TC2", "tc2-ptm-rstk-t32", "tme_simple", None])
def test_ranges_are_the_events_on_every_path(name: str | None, recording: Path) -> None:
    capture = cstrace.open(PUBLIC / "snapshots" / name if name else recording)
    rows, breaks = [], {source.name: ["start"] for source in capture.sources}
    for it in capture.events():
        fields = it.fields
        if it.kind == "gap":
            breaks[it.source].insert(sum(name.startswith("!") for name in breaks[it.source]), f"!{fields['cause']}")
        elif it.kind == "trace-on" or fields.get("step") == "fail":
            breaks[it.source].append("trace-on" if it.kind == "trace-on" else "transaction-fail")
        elif it.kind == "range":
            who = {name: getattr(it, name) for name in ("source", "cpu", "pid", "tid", "comm", "time", "ticks")}
            place = {name: getattr(it, name) for name in ("image", "file_offset", "function", "is_measured")}
            after, breaks[it.source] = next((name.lstrip("!") for name in breaks[it.source]), None), []
            rows.append(fields | who | place | {"bytes": fields["end"] - fields["start"], "after_break": after})
    columns = [name for name in rows[0] if name != "end"]
    assert frame(capture.ranges(*columns)).rows() == [tuple(row[name] for name in columns) for row in rows]

    timed, parallel = frame(capture.ranges(*MORE, "+time", "+ticks")), frame(capture.ranges(*MORE))
    by_source = [it.sort("source", maintain_order=True) for it in (timed.drop("time", "ticks"), parallel)]
    assert by_source[0].equals(by_source[1])


@lossy
def test_batches_do_not_depend_on_threads_or_on_being_kept(tmp_path: Path) -> None:
    capture = cstrace.open(snapshot(tmp_path / "cut", "sqlite", slice(1008, 700_000), copies=2))
    kept = [pa.record_batch(batch) for batch in capture.where(threads=1).ranges()]
    assert len(kept) > 5
    # Each of these is dropped, and its memory filled again, while the others are still in use.
    for ours, batch in zip(kept, capture.where(threads=5).ranges(), strict=True):
        assert ours.equals(pa.record_batch(batch))
    in_order = frame(capture.ranges("+time")).drop("time")
    assert in_order.equals(pl.DataFrame(pa.Table.from_batches(kept)).cast({pl.Categorical: pl.String}))


@lossy
@pytest.mark.parametrize(("name", "dso"), [("juno_r1_1", None), ("TC2", None), (None, None), (None, "libc.so.6")])
def test_branches_are_the_lines_of_script(name: str | None, dso: str | None, recording: Path) -> None:
    path = PUBLIC / "snapshots" / name if name else recording
    text = command("script", path, "--json", "-F+flags,+pid,+cpu,+dsoff", *([f"--dso={dso}"] if dso else []))
    theirs = []
    for line in (line for line in map(json.loads, text.splitlines()) if line["event"] == "branches"):
        row = [line.get(key) for key in ("cpu", "pid", "tid", "time", "ticks", "flags")]
        for end in (line["ip"] or {}, line["addr"] or {}):
            row += [int(end["address"], 16) if end else None, *map(end.get, ("dso", "dsoff", "sym", "symoff"))]
        theirs.append(tuple(row))
    ends = ("ip", "image", "file_offset", "function", "function_offset")
    columns = ["cpu", "pid", "tid", "time", "ticks", "flags", *(f"{a}_{b}" for a in ("from", "to") for b in ends)]
    assert theirs and frame(cstrace.open(path, dso=dso).branches(*columns)).rows() == theirs


def test_a_filter_shows_as_a_break(recording: Path) -> None:
    rows = frame(cstrace.open(recording, dso="steps").ranges())
    assert rows["image"].unique().to_list() == [str(recording.with_name("steps"))]
    assert rows["after_break"].eq("trace-on").sum() > 50


def test_counts_are_those_of_the_parquet_export(recording: Path, tmp_path: Path) -> None:
    command("export", "--to=parquet", recording, "-o", tmp_path)
    capture = cstrace.open(recording)
    blocks, edges = pl.read_parquet(tmp_path / "ranges.parquet"), pl.read_parquet(tmp_path / "edges.parquet")
    assert frame(capture.blocks()).equals(blocks) and frame(capture.edges()).equals(edges)
    assert blocks["line"].drop_nulls().len() > 5

    profile = cstrace.Profile.from_bytes(capture.profile().to_bytes())
    assert frame(profile.edges(symbols=capture)).equals(edges)
    bare, symbolic = frame(profile.blocks()), ["function", "function_offset", "file", "line"]
    assert bare.drop(symbolic).equals(blocks.drop(symbolic)) and bare["function"].is_null().all()


@pytest.mark.parametrize("method", ["ranges", "branches", "blocks", "edges"])
def test_every_library_takes_every_table(method: str, tmp_path: Path) -> None:
    table = getattr(cstrace.demo(tmp_path / "demo"), method)()
    rows = [tuple(row.values()) for row in pa.table(table).to_pylist()]
    assert rows and pl.DataFrame(table).rows() == rows == duckdb.sql("SELECT * FROM 'table'").fetchall()
    assert pd.DataFrame.from_arrow(table).shape == (len(rows), len(table.columns))
    [batch] = table
    assert pl.DataFrame(batch).rows() == rows == duckdb.sql("SELECT * FROM batch").fetchall()


def test_libraries_share_a_batchs_memory(recording: Path) -> None:
    [batch] = cstrace.open(recording).ranges()
    addresses = [
        pa.record_batch(batch)["start"].buffers()[1].address,
        pa.table(batch)["start"].chunk(0).buffers()[1].address,
        pl.DataFrame(batch)["start"].to_numpy(allow_copy=False).ctypes.data,
        pa.array(pa.table(batch).to_pandas(types_mapper=pd.ArrowDtype)["start"]).buffers()[1].address,
    ]
    assert len(set(addresses)) == 1


def test_no_rows_is_a_table_too(recording: Path) -> None:
    ranges = cstrace.open(recording, pid=1).ranges("start", "image")
    assert pl.DataFrame(ranges).shape == pa.table(ranges).shape == (0, 2)
    with pytest.raises(ValueError, match="no column `stop`: the columns are source, "):
        cstrace.open(recording).ranges("+stop")


def test_no_library_hides_a_gap() -> None:
    capture = cstrace.open(PUBLIC / "snapshots/juno_r1_1")
    ranges, strict = capture.ranges(), capture.where(strict=True).ranges()
    for read in (list, pa.table, pl.DataFrame, lambda table: duckdb.from_arrow(table).fetchall()):
        with pytest.warns(cstrace.LossWarning, match="juno_r1_1: .* gaps"):
            read(ranges)
        with pytest.raises(Exception, match="juno_r1_1: .* gaps"):
            read(strict)
    assert ranges.losses == capture.check().gaps


def test_a_file_that_shrinks_fails_the_stream(tmp_path: Path) -> None:
    capture = cstrace.open(snapshot(tmp_path / "cut", "lua", slice(None)))
    (tmp_path / "cut/trace.bin").write_bytes(b"")
    with pytest.raises(OSError, match="trace.bin: shrank"):
        pa.table(capture.ranges())
    batches = iter(capture.ranges())
    for _ in range(2):
        with pytest.raises(cstrace.Error, match="trace.bin: shrank"):
            next(batches)


def test_an_image_that_shrinks_gives_no_symbols(tmp_path: Path) -> None:
    capture = cstrace.demo(tmp_path / "demo")
    blocks, symbols = capture.blocks(), capture.symbols(capture.images[0].name)
    capture.images[0].path.write_bytes(b"")
    for read in (symbols.functions, lambda: list(blocks)):
        with pytest.raises(cstrace.Error, match=capture.images[0].name):
            read()


def test_memory_does_not_grow_with_the_capture(tmp_path: Path) -> None:
    path = snapshot(tmp_path / "long", "gzip", slice(None), copies=10)
    script = """import cstrace, re, sys
rows = sum(map(len, cstrace.open(sys.argv[1], threads=2).ranges()))
print(rows, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""
    rows, kilobytes = map(int, run(sys.executable, "-c", script, path).split())
    assert rows * 16 > 1 << 30 and kilobytes < 200 << 10
