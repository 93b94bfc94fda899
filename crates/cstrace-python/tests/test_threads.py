"""The GIL, Ctrl-C, and readers that leave. Each test ends a decode long before the end of its trace."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cstrace
import duckdb
import polars as pl
import pyarrow as pa
import pytest
from support import snapshot, wait_until


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def is_decoding() -> bool:
    """The threads that a worker starts inherit its name."""
    names = []
    for task in Path("/proc/self/task").iterdir():
        try:
            names.append((task / "comm").read_text())
        except OSError:
            continue
    return "cstrace\n" in names


@pytest.fixture
def long(tmp_path: Path) -> cstrace.Capture:
    capture = cstrace.open(snapshot(tmp_path / "long", "gzip", slice(None), copies=250))
    wait_until(lambda: not is_decoding())
    return capture


@contextmanager
def stops_early(capture: cstrace.Capture) -> Iterator[None]:
    before = bytes_read()
    yield
    wait_until(lambda: not is_decoding())
    assert bytes_read() - before < capture.trace_bytes / 2


def press_ctrl_c_soon() -> None:
    """From Python code, which can run only if the decode has let go of the GIL."""
    # A background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    before = bytes_read()

    def press() -> None:
        wait_until(lambda: bytes_read() > before + (2 << 20) and is_decoding())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press).start()


@pytest.mark.parametrize(
    "decode",
    [
        cstrace.Capture.check,
        cstrace.Capture.profile,
        lambda capture: capture.where(pid=1).check(),
        lambda capture: deque(capture.ranges(), 0),
        lambda capture: deque(capture.branches(), 0),
        lambda capture: deque(capture.events(), 0),
        lambda capture: next(capture.events("message")),
    ],
)
def test_ctrl_c_stops_a_decode(long: cstrace.Capture, decode: Callable[[cstrace.Capture], object]) -> None:
    with stops_early(long), pytest.raises(KeyboardInterrupt):
        press_ctrl_c_soon()
        decode(long)


def sum_in_duckdb(table: cstrace.Table) -> object:
    """With more threads, DuckDB can give the scan to one of them and look at no signal until it ends."""
    return duckdb.connect(config={"threads": 1}).from_arrow(table).sum("bytes").fetchall()


@pytest.mark.parametrize("read", [pa.table, pl.DataFrame, sum_in_duckdb])
def test_ctrl_c_stops_a_library(long: cstrace.Capture, read: Callable[[cstrace.Table], object]) -> None:
    with stops_early(long), pytest.raises((KeyboardInterrupt, RuntimeError)) as raised:
        try:
            press_ctrl_c_soon()
            read(long.ranges("bytes"))
        finally:
            wait_until(lambda: True)
    # DuckDB watches for it, and has an error of its own.
    assert raised.type is KeyboardInterrupt or "Query interrupted" in str(raised.value)


def test_an_interrupted_iterator_does_not_seem_whole(long: cstrace.Capture) -> None:
    events = long.events("message")
    with stops_early(long), pytest.raises(KeyboardInterrupt):
        press_ctrl_c_soon()
        next(events)
    with pytest.raises(cstrace.Error, match="decoding was stopped"):
        next(events)


@pytest.mark.parametrize(
    "start",
    [
        lambda capture: iter(capture.ranges()),
        lambda capture: capture.events(by_time=False),
        lambda capture: pa.RecordBatchReader.from_stream(capture.ranges()),
    ],
)
def test_a_dropped_reader_stops(long: cstrace.Capture, start: Callable[[cstrace.Capture], Iterator[object]]) -> None:
    reader = start(long)
    next(reader)
    assert is_decoding()
    with stops_early(long):
        del reader


def test_a_closed_iterator_stops(long: cstrace.Capture) -> None:
    for iterator in (iter(long.ranges()), long.events(by_time=False)):
        next(iterator)
        with stops_early(long):
            iterator.close()
        assert next(iterator, None) is None
