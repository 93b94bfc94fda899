"""Plain results."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Source:
    """A trace unit."""

    name: str
    cpu: int | None
    trace_id: int | None
    protocol: str
    core: str | None


@dataclass(frozen=True)
class Image:
    """A file of code. `problem` says why it cannot be used, and `path` is then where it was expected."""

    name: str
    build_id: str | None
    path: Path
    problem: str | None


@dataclass(frozen=True, kw_only=True)
class Loss:
    """All gaps with one cause, in one `file` of code where that applies.

    `source`, `offset` and `address` are those of the first. `discredits` says that `file` is not
    the code that ran.
    """

    cause: str
    count: int
    bytes: int
    advice: str
    instructions: int | None = None
    file: str | None = None
    by_source: dict[str, int] = field(default_factory=dict)
    source: str | None = None
    offset: int | None = None
    address: int | None = None
    discredits: bool = False


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Counts of what ran."""

    instructions: int
    taken_branches: int
    exceptions: int
    timestamps: int
    cycles: int
    messages: int
    samples: int
    handler_entries: int
    watchpoints: int
    counter_wraps: int


@dataclass(frozen=True, kw_only=True)
class SourceTotals(Totals):
    """What one source traced."""

    name: str
    bytes: int
    lost_bytes: int


@dataclass(frozen=True, kw_only=True)
class Check(Totals):
    """What a capture holds and what it lost, as from `cstrace check --json`."""

    trace_bytes: int
    decoded_share: float
    triggers: int
    sources: list[SourceTotals]
    gaps: list[Loss]


@dataclass(frozen=True)
class Function:
    """A function. `name` is demangled."""

    name: str
    linkage_name: str
    file_offset: int
    size: int


@dataclass(frozen=True)
class Frame:
    """A function that an instruction lies in, with the line there."""

    function: str | None
    file: str | None
    line: int | None


@dataclass(frozen=True)
class Binary:
    """A binary in a profile. One with no build ID has `xxh3-` and a digest of its bytes for that."""

    name: str
    build_id: str
    instructions: int


@dataclass(frozen=True)
class Lost:
    """The gaps with one cause and `file` of code, in all the captures of a profile."""

    cause: str
    file: str | None
    count: int
    bytes: int


def parse_losses(text: str) -> list[Loss]:
    return [Loss(**loss) for loss in json.loads(text)]


def parse_check(text: str) -> Check:
    check: dict[str, Any] = json.loads(text)
    check["sources"] = [SourceTotals(**source) for source in check["sources"]]
    check["gaps"] = [Loss(**loss) for loss in check["gaps"]]
    return Check(**check)
