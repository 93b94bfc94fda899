"""The job: a task for each capture, and a tree of tasks that merge.

Every task is a pure function, and Ray keeps one result for each however often it runs. So a task
whose worker dies can simply run again. Only the driver writes files.
"""

import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Unpack

from .. import _native
from .._capture import open as open_capture
from .._errors import Error
from .._options import Options, StrPath, opening, selecting
from .._profile import Profile

# How many profiles one task merges.
_FAN_IN = 8
# A merge is not at fault if its worker dies, and cannot be skipped.
_MERGE_RETRIES = 20


@dataclass(frozen=True)
class Outcome:
    """What became of one capture. `error` says why it was skipped, if it was."""

    path: str
    error: str | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    """The sum of the captures that could be decoded, and the outcome of each in the order given."""

    profile: Profile
    outcomes: list[Outcome]

    @property
    def skipped(self) -> list[Outcome]:
        """The captures that are not in the profile."""
        return [outcome for outcome in self.outcomes if outcome.error is not None]


def merge(
    captures: Iterable[StrPath],
    *,
    retries: int = 3,
    report: Callable[[Outcome], object] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Decodes `captures` on the Ray cluster that this process is connected to, and adds them up.

    Every node must see the captures and their code at the same paths. `options` are those of
    `cstrace.open`, and each task takes `threads` CPUs, by default one. A capture is skipped if it
    cannot be read, has no execution, has a gap under `strict=True`, or loses its worker more than
    `retries` times. `report` gets each outcome as soon as it is known.
    """
    import ray

    if isinstance(captures, str | os.PathLike):
        raise TypeError("captures is a list of paths, and not one path")
    if retries < 0:
        raise ValueError(f"retries={retries}: it cannot be negative")
    if not ray.is_initialized():
        raise RuntimeError("there is no Ray cluster: call ray.init(), or use cstrace.fleet.local_cluster()")
    paths, settings = [os.fspath(path) for path in captures], _for_workers(options)
    # A task that no node can hold would wait for ever. A cluster with no CPUs yet may grow.
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    largest = max(int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"])
    settings["threads"] = min(settings["threads"], largest or settings["threads"])
    decode: Any = ray.remote(num_cpus=settings["threads"], num_returns=2, max_retries=retries)(_decode)
    tree = _Tree(ray.remote(max_retries=_MERGE_RETRIES)(_merge))

    outcomes: dict[int, Outcome] = {}
    running: dict[Any, tuple[int, Any]] = {}
    started = 0
    try:
        while len(outcomes) < len(paths):
            # A short queue lets merges keep up, so profiles do not pile up in the object store.
            most = 4 * max(int(ray.cluster_resources().get("CPU", 0)), _FAN_IN)
            for index in range(started, min(len(paths), len(outcomes) + most)):
                notes, profile = decode.remote(_absolute(paths[index]), settings)
                running[notes], started = (index, profile), index + 1
            ready, _ = ray.wait(list(running), num_returns=max(1, len(running) // 4), timeout=1)
            for notes in ready:
                index, profile = running.pop(notes)
                outcomes[index] = _outcome(paths[index], notes, profile, retries)
                if outcomes[index].error is None:
                    tree.add(profile)
                if report:
                    report(outcomes[index])
        return Result(ray.get(tree.root()), [outcomes[index] for index in range(len(paths))])
    finally:
        for notes in running:
            ray.cancel(notes)


class _Tree:
    """Merges profiles as they come, without bringing them to the driver."""

    def __init__(self, task: Any) -> None:
        self._task = task
        self._levels: list[list[Any]] = []

    def add(self, profile: Any, level: int = 0) -> None:
        if level == len(self._levels):
            self._levels.append([])
        self._levels[level].append(profile)
        if len(self._levels[level]) == _FAN_IN:
            full, self._levels[level] = self._levels[level], []
            self.add(self._task.remote(*full), level + 1)

    def root(self) -> Any:
        below: list[Any] = []
        for level in self._levels or [[]]:
            below = [self._task.remote(*level, *below)]
        return below[0]


def _for_workers(options: Options) -> dict[str, Any]:
    """Checks the options once, and not for each capture. Workers have another current folder."""
    opens, selection = opening(options), selecting(options)
    _native.check_options(opens, selection)
    settings: dict[str, Any] = opens | {name: value for name, value in selection.items() if value != []}
    for name in ("symfs", "buildid_dir", "vmlinux", "guest_vmlinux"):
        settings[name] = settings[name] and _absolute(settings[name])
    settings["elf"] = [_absolute(elf) for elf in settings["elf"]]
    return settings | {"threads": selection["threads"] or 1}


def _absolute(path: StrPath) -> str:
    """Unlike `os.path.abspath`, this leaves `..` to mean what it does after a link."""
    return os.path.join(os.getcwd(), path)


def _outcome(path: str, notes: Any, profile: Any, retries: int) -> Outcome:
    import ray
    from ray.exceptions import NodeDiedError, OutOfMemoryError, RayError, RayTaskError, WorkerCrashedError

    try:
        return Outcome(path, warnings=ray.get(notes))
    except RayTaskError as failure:
        error = failure.cause
        if not isinstance(error, Error):
            raise
        why = error.cause if error.path == _absolute(path) else str(error)
    except OutOfMemoryError:
        why = "its worker ran out of memory"
    except (WorkerCrashedError, NodeDiedError):
        why = f"its worker died every time, with {retries} retries"
    # Both results hold the error, and Ray prints any that nobody has fetched.
    with suppress(RayError):
        ray.get(profile)
    return Outcome(path, why)


def _decode(path: str, settings: dict[str, Any]) -> tuple[tuple[str, ...], Profile]:
    # A failure is raised, and not returned. If Ray has to run this again for a profile that it has
    # lost, and the file has gone, the merge then fails too.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        profile = open_capture(path, **settings).profile()
    return tuple(str(warning.message).removeprefix(f"{path}: ") for warning in caught), profile


def _merge(*profiles: Profile) -> Profile:
    return Profile.merge(profiles)
