"""The command's options as keywords, and their conversion to what the native module takes."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

StrPath: TypeAlias = str | os.PathLike[str]
# A file, "FILE@ADDRESS", or the two as a pair.
Elf: TypeAlias = StrPath | tuple[StrPath, int]


class Selection(TypedDict, total=False):
    """What to decode of a capture, and how. Each is the command's option of that name.

    `time` is "START,STOP" in seconds, or a pair in the unit of the `time` or `ticks` column.
    """

    threads: int | None
    strict: bool
    cpu: int | str | Iterable[int | str] | None
    pid: int | Iterable[int] | None
    tid: int | Iterable[int] | None
    time: str | tuple[int | None, int | None] | None
    dso: str | Iterable[str] | None


class Options(Selection, total=False):
    """How to open a capture. Each is the command's option of that name."""

    symfs: StrPath | None
    buildid_dir: StrPath | None
    vmlinux: StrPath | None
    guest_vmlinux: Elf | None
    trust_timestamps: bool
    elf: Elf | Iterable[Elf] | None
    core: str | None
    protocol: str | Iterable[str] | None
    reg: str | Iterable[str] | Mapping[str, int] | None
    framing: Literal["none", "swo", "memory", "port", "dstream"] | None
    first_frame: int | None
    aligned: bool


def refuse_unknown(given: Iterable[str], known: frozenset[str]) -> None:
    for name in given:
        if name not in known:
            raise TypeError(f"there is no option {name!r}: the options are {', '.join(sorted(known))}")


def opening(options: Options) -> dict[str, object]:
    refuse_unknown(options, Options.__optional_keys__)
    guest, registers = options.get("guest_vmlinux"), options.get("reg")
    if isinstance(registers, Mapping):
        registers = [f"{name}={value}" for name, value in registers.items()]
    plain = ("symfs", "buildid_dir", "vmlinux", "core", "framing", "first_frame")
    return {name: options.get(name) for name in plain} | {
        "guest_vmlinux": None if guest is None else _elf(guest),
        "trust_timestamps": options.get("trust_timestamps", False),
        "elf": _elves(options),
        "protocol": _many(options.get("protocol")),
        "reg": _many(registers),
        "aligned": options.get("aligned", False),
    }


def selecting(selection: Selection) -> dict[str, Any]:
    threads, time = selection.get("threads"), selection.get("time")
    if threads is not None and threads < 1:
        raise ValueError(f"threads={threads}: it needs at least one")
    if time is not None and not isinstance(time, str):
        time = ",".join(_seconds(end) for end in time)
    filters: dict[str, Any] = {}
    for name in ("cpu", "pid", "tid", "dso"):
        given = selection.get(name)
        filters[name] = _many(given)
        # No condition selects everything, which is the opposite of what an empty list asks for.
        if given is not None and not filters[name]:
            raise ValueError(f"{name} is empty: give None to select all")
    filters["cpu"] = [part for cpus in filters["cpu"] for part in str(cpus).split(",")]
    return {"threads": threads, "strict": selection.get("strict", False), "time": time} | filters


def _elves(options: Options) -> list[str]:
    elf = options.get("elf")
    is_pair = isinstance(elf, tuple) and len(elf) == 2 and isinstance(elf[1], int)
    return [_elf(one) for one in ([elf] if is_pair else _many(elf))]


def _many(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _elf(elf: Any) -> str:
    return f"{os.fspath(elf[0])}@{elf[1]:#x}" if isinstance(elf, tuple) else str(os.fspath(elf))


def _seconds(nanoseconds: int | None) -> str:
    if isinstance(nanoseconds, float):
        raise TypeError('time takes whole nanoseconds or ticks, or seconds as text such as "12.5,12.75"')
    return "" if nanoseconds is None else f"{nanoseconds // 10**9}.{nanoseconds % 10**9:09}"
