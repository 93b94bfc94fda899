"""Merges the profiles of many captures on a Ray cluster. It needs `pip install cstrace[fleet]`.

`python -m cstrace.fleet --help` describes the same job as a command.
"""

from ._cluster import local_cluster
from ._job import Outcome, Result, merge

__all__ = ["Outcome", "Result", "local_cluster", "merge"]
