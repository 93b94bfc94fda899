"""A fast and exact decoder of Arm CoreSight trace.

`open` gives a `Capture`, which has totals, events, tables in Arrow's layout, symbols and a
`Profile`. `cstrace.fleet` merges the profiles of many captures on a Ray cluster.
"""

from ._capture import Capture, demo, open
from ._errors import Error, LossWarning
from ._native import VERSION as __version__
from ._native import Batch, Batches, Event, Events, Table
from ._options import Options, Selection
from ._profile import Format, Profile
from ._records import Binary, Check, Frame, Function, Image, Loss, Lost, Source, SourceTotals, Totals
from ._symbols import Symbols

__all__ = [
    "Batch",
    "Batches",
    "Binary",
    "Capture",
    "Check",
    "Error",
    "Event",
    "Events",
    "Format",
    "Frame",
    "Function",
    "Image",
    "Loss",
    "LossWarning",
    "Lost",
    "Options",
    "Profile",
    "Selection",
    "Source",
    "SourceTotals",
    "Symbols",
    "Table",
    "Totals",
    "__version__",
    "demo",
    "open",
]

# Pickles and tracebacks name a class by its module, and the private ones can change.
for _class in (Capture, Error, LossWarning, Profile, Symbols, Totals, SourceTotals, Check):
    _class.__module__ = __name__
for _record in (Binary, Frame, Function, Image, Loss, Lost, Source):
    _record.__module__ = __name__
