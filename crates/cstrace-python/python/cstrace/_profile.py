"""Profiles."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from . import _native
from ._errors import printable
from ._options import StrPath
from ._records import Binary, Lost

if TYPE_CHECKING:
    from ._capture import Capture

Format: TypeAlias = Literal["autofdo", "llvm", "bolt"]


class Profile:
    """The exact counts of any number of captures, by binary and file offset. It never changes.

    `Profile()` is empty, and `a + b` merges two. A pickle holds the result of `to_bytes`.
    """

    def __init__(self) -> None:
        self._native = _native.Profile.merge([])

    @staticmethod
    def _of(native: _native.Profile) -> "Profile":
        profile = Profile()
        profile._native = native
        return profile

    @staticmethod
    def merge(profiles: Iterable["Profile"]) -> "Profile":
        """Their sum, with binaries matched by build ID. Order makes no difference. It holds one at a time."""
        return Profile._of(_native.Profile.merge(profile._native for profile in profiles))

    def __add__(self, other: "Profile") -> "Profile":
        return Profile.merge([self, other]) if isinstance(other, Profile) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return self._native.equals(other._native) if isinstance(other, Profile) else NotImplemented

    def __repr__(self) -> str:
        gaps = sum(lost.count for lost in self.losses)
        return f"<Profile: {self.captures} captures, {self.instructions} instructions, {gaps} gaps>"

    def to_bytes(self) -> bytes:
        """A versioned form that every later release can load."""
        return self._native.to_bytes()

    @staticmethod
    def from_bytes(data: bytes, name: StrPath = "<profile>") -> "Profile":
        """Loads what `to_bytes` gave. Unlike a pickle, that needs no trust. An `Error` calls it `name`."""
        return Profile._of(_native.Profile.from_bytes(data, name))

    def __getstate__(self) -> bytes:
        return self.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._native = _native.Profile.from_bytes(state, "<pickled profile>")

    @property
    def captures(self) -> int:
        """How many captures went into it."""
        return self._native.captures()

    @property
    def instructions(self) -> int:
        """How many instructions ran."""
        return sum(binary.instructions for binary in self.binaries)

    @property
    def binaries(self) -> list[Binary]:
        """Each binary in which code ran."""
        return [Binary(*binary) for binary in self._native.binaries()]

    @property
    def losses(self) -> list[Lost]:
        """What its captures lost."""
        return [Lost(*lost) for lost in self._native.losses()]

    def blocks(self, symbols: "Capture | None" = None) -> _native.Table:
        """A row for each distinct range. Functions and lines come from the same builds in the capture `symbols`."""
        return self._native.blocks(symbols._native if symbols else None)

    def edges(self, symbols: "Capture | None" = None) -> _native.Table:
        """A row for each branch and target, with `symbols` as for `blocks`."""
        return self._native.edges(symbols._native if symbols else None)

    def export(self, format: Format, folder: StrPath, *, keep: Iterable[StrPath] = ()) -> list[Path]:
        """Writes the files of `cstrace export --to FORMAT`, one for each binary, and returns them.

        It will not replace a file that this process decoded for the profile, or one in `keep`.
        """
        written = self._native.export(format, folder, list(keep))
        for _, warning in written:
            if warning:
                warnings.warn(printable(warning), stacklevel=2)
        return [Path(path) for path, _ in written]
