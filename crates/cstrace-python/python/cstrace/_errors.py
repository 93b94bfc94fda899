"""What goes wrong."""

from . import _native


class Error(Exception):
    """A file could not be used. `path` names it, and `cause` says why."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return printable(f"{self.path}: {self.cause}")


class LossWarning(UserWarning):
    """The trace has gaps, so a result lacks some of what ran."""


def printable(text: str) -> str:
    """Text from a capture, with nothing left in it that a terminal would act on."""
    return _native.printable(text.encode(errors="backslashreplace").decode())
