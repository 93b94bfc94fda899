"""Names and source lines for code."""

from . import _native
from ._records import Frame, Function


class Symbols:
    """The symbols of one image, by file offset. Its tables are read when they are first needed."""

    def __init__(self, native: _native.Symbols) -> None:
        self._native = native

    def function(self, file_offset: int) -> Function | None:
        """The function that holds an instruction."""
        found = self._native.function(file_offset)
        return Function(*found) if found else None

    def functions(self) -> list[Function]:
        """Every function, by offset."""
        return [Function(*function) for function in self._native.functions()]

    def frames(self, file_offset: int) -> list[Frame]:
        """An instruction's own function and line, and then those of each call that was inlined around it."""
        return [Frame(*frame) for frame in self._native.frames(file_offset)]

    def address(self, file_offset: int) -> int | None:
        """The address that an instruction was linked for, as objdump shows it."""
        return self._native.address(file_offset)

    def file_offset(self, address: int) -> int | None:
        """The offset of the instruction that was linked for `address`."""
        return self._native.file_offset(address)
