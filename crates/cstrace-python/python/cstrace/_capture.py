"""Captures."""

import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import Unpack

from . import _native
from ._errors import Error, LossWarning, printable
from ._options import Options, Selection, StrPath, opening, refuse_unknown, selecting
from ._profile import Profile
from ._records import Check, Image, Source, parse_check
from ._symbols import Symbols


class Capture:
    """Recorded trace, as `open` gives it. Any number of threads can share it.

    Each method that decodes does so afresh, without the GIL, and Ctrl-C stops it. If the trace has
    gaps it gives a `LossWarning`, or under `strict=True` raises an `Error`.
    """

    def __init__(self, path: Path, native: _native.Capture, selection: dict[str, object]) -> None:
        self.path = path
        self._native = native
        self._selection = selection
        self._symbols: dict[str, Symbols] = {}

    def __repr__(self) -> str:
        return f"<Capture {os.fspath(self.path)!r}>"

    @property
    def trace_bytes(self) -> int:
        """The size of its trace."""
        return self._native.trace_bytes()

    @cached_property
    def sources(self) -> list[Source]:
        """Its trace units."""
        return [Source(*source) for source in self._native.sources()]

    @cached_property
    def images(self) -> list[Image]:
        """The files of code that it names. This looks for every one of them."""
        return [self._image(index, name) for index, name in enumerate(self._native.image_names())]

    def where(self, **selection: Unpack[Selection]) -> "Capture":
        """The same capture with these options in place of those that it had."""
        refuse_unknown(selection, Selection.__optional_keys__)
        merged = self._selection | {name: value for name, value in selecting(selection).items() if name in selection}
        return Capture(self.path, self._native.select(merged), merged)

    def check(self) -> Check:
        """Its totals and losses. The losses are part of the answer, so there is no warning."""
        return parse_check(self._native.check())

    def events(self, *kinds: str, by_time: bool = True) -> _native.Events:
        """Its events, or those of some `kinds`. Without `by_time` they have no time, and come stream by stream."""
        return self._native.events(list(kinds), by_time)

    def ranges(self, *columns: str) -> _native.Table:
        """A row for each run of instructions. Name the columns, or add to the usual ones with "+name"."""
        return self._native.ranges(list(columns))

    def branches(self, *columns: str) -> _native.Table:
        """A row for each line of `cstrace script --itrace=b`. Columns are chosen as for `ranges`."""
        return self._native.branches(list(columns))

    def profile(self) -> Profile:
        """The exact counts of what ran. It is an `Error` if nothing did."""
        return Profile._of(self._count(relink=True))

    def blocks(self) -> _native.Table:
        """Decodes, and gives a row for each distinct range, with its count and symbols."""
        return self._count(relink=False).blocks(self._native)

    def edges(self) -> _native.Table:
        """Decodes, and gives a row for each branch and target, with its count and symbols."""
        return self._count(relink=False).edges(self._native)

    def symbols(self, image: str) -> Symbols:
        """The symbols of the image with this name, last part of a name, or build ID."""
        if image not in self._symbols:
            self._symbols[image] = Symbols(self._native.symbols(self._find(image)))
        return self._symbols[image]

    def _count(self, relink: bool) -> _native.Profile:
        profile, lost = self._native.profile(relink)
        if lost:
            warnings.warn(printable(lost), LossWarning, stacklevel=3)
        return profile

    def _image(self, index: int, name: str) -> Image:
        build_id, path, problem = self._native.image(index)
        return Image(name, build_id, Path(path), problem)

    def _find(self, wanted: str) -> int:
        names = enumerate(self._native.image_names())
        found = {at: self._image(at, name) for at, name in names if f"/{name}".endswith(f"/{wanted}")}
        found = found or {at: image for at, image in enumerate(self.images) if image.build_id == wanted}
        usable = {image.build_id: at for at, image in found.items() if image.problem is None}
        if len(usable) > 1:
            builds = ", ".join(map(str, usable))
            raise Error(os.fspath(self.path), f"has several images called {wanted}: name one of {builds}")
        for at in usable.values():
            return at
        for image in found.values():
            raise Error(os.fspath(image.path), str(image.problem))
        raise Error(os.fspath(self.path), f"none of its images is called {wanted}")


def open(path: StrPath = "perf.data", **options: Unpack[Options]) -> Capture:
    """Opens a perf.data file or folder, a snapshot folder, a bundle or raw trace. It decodes nothing yet."""
    selection = selecting(options)
    native = _native.Capture(path, opening(options), selection)
    for note in native.notes():
        warnings.warn(printable(f"{os.fspath(path)}: {note}"), stacklevel=2)
    return Capture(Path(path), native, selection)


def demo(folder: StrPath = "cstrace-demo") -> Capture:
    """Writes the small capture of `cstrace demo` in a new `folder`, and opens it."""
    _native.write_demo(folder)
    return open(folder)
