"""Decodes captures on a Ray cluster, and writes the same profiles as `cstrace export`."""

import argparse
import importlib.util
import os
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any, get_args

from .. import Error, Format, Options
from .._errors import printable
from . import Outcome, local_cluster, merge
from ._job import _for_workers


def _numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m cstrace.fleet", description=__doc__)
    add = parser.add_argument
    add("captures", nargs="*", metavar="CAPTURE", help="a capture, at a path that every node has")
    add("--list", type=Path, metavar="FILE", help="a file with more captures, one a line")
    for name in get_args(Format):
        add(f"--{name}", type=Path, metavar="FOLDER", help=f"write the files of `cstrace export --to {name}` here")
    add("--address", default=os.environ.get("RAY_ADDRESS"), help="the cluster [default: RAY_ADDRESS, or a local one]")
    add("--workers", type=int, metavar="N", help="the size of the local cluster [default: one per core]")
    add("--retries", type=int, default=3, metavar="N", help="retries of a capture whose worker dies [default: 3]")
    add("--strict", action="store_true", help="fail, and write nothing, if a capture is skipped or has a gap")

    add = parser.add_argument_group("as in `cstrace export`").add_argument
    for name in ("symfs", "buildid-dir", "vmlinux", "guest-vmlinux", "core", "framing", "time"):
        add(f"--{name}")
    for name in ("elf", "protocol", "reg", "cpu"):
        add(f"--{name}", action="append")
    for name in ("trust-timestamps", "aligned"):
        add(f"--{name}", action="store_true")
    for name in ("threads", "first-frame"):
        add(f"--{name}", type=int, metavar="N")
    for name in ("pid", "tid"):
        add(f"--{name}", type=_numbers, action="extend", metavar="LIST")
    add("--dso", type=lambda text: text.split(","), action="extend", metavar="LIST")
    return parser


def _say(text: object) -> None:
    print(f"cstrace: {printable(str(text))}", file=sys.stderr)


def _report(outcome: Outcome) -> None:
    for warning in outcome.warnings:
        _say(f"{outcome.path}: {warning}")
    if outcome.error is not None:
        _say(f"{outcome.path}: skipped: {outcome.error}")


def main() -> int:
    """Returns the exit status."""
    parser = _parser()
    args = parser.parse_intermixed_args()
    outputs = {name: getattr(args, name) for name in get_args(Format) if getattr(args, name)}
    options: dict[str, Any] = {name: getattr(args, name) for name in Options.__optional_keys__}
    captures: list[str] = args.captures
    if args.list:
        captures += [os.fsdecode(line) for line in args.list.read_bytes().splitlines() if line]
    if not captures or not outputs:
        parser.error("give at least one capture, and at least one of --autofdo, --llvm and --bolt")
    if args.retries < 0 or args.workers is not None and (args.workers < 1 or args.address):
        parser.error("--retries cannot be negative, and --workers is for a local cluster of at least one")
    try:
        _for_workers(Options(**options))  # type: ignore[typeddict-item]
    except (ValueError, OverflowError, TypeError) as error:
        parser.error(str(error))
    if importlib.util.find_spec("ray") is None:
        parser.error("this needs Ray: pip install 'cstrace[fleet]'")
    for folder in outputs.values():
        # Hours of decoding must not end at a folder that cannot be made.
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise Error(str(nearest), "is not a folder that can be written to")
    if len({folder.resolve() for folder in outputs.values()}) < len(outputs):
        parser.error("each format needs a folder of its own, since their files have the same names")

    with ExitStack() as stack:
        if args.address in (None, "local"):
            stack.enter_context(local_cluster(args.workers))
        else:
            import ray

            stack.enter_context(ray.init(args.address))
        result = merge(captures, retries=args.retries, report=_report, **options)
    skipped = len(result.skipped)
    if skipped == len(captures) or skipped and args.strict:
        _say(f"nothing was written: {skipped} of {len(captures)} captures were skipped")
        return 1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for name, folder in outputs.items():
            result.profile.export(name, folder, keep=[*captures, args.list] if args.list else captures)
    for warning in dict.fromkeys(str(warning.message) for warning in caught):
        _say(warning)
    _say(f"merged {result.profile.captures} of {len(captures)} captures")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Error, OSError) as error:
        _say(error)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
