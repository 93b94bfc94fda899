"""Is loaded by every Python process of a test's Ray cluster, with a folder to report to in $REPORTS.

It keeps them on loopback, and has workers die where the test wants them to.
"""

import os
import resource
import signal
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

REPORTS = Path(os.environ["REPORTS"])


def note(name: str, text: object) -> None:
    with (REPORTS / name).open("a") as file:
        print(text, file=file)


def stay_on_loopback(event: str, args: tuple[Any, ...]) -> None:
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    elif event in ("socket.connect", "socket.sendto", "socket.bind") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        note("outside", f"{sys.orig_argv[:3]}: {event} {host!r}")
        raise PermissionError(f"{host!r} is not loopback")


def await_kill(name: str) -> None:
    """The first worker to get here says so, and goes no further."""
    try:
        (REPORTS / name).symlink_to(str(os.getpid()))
    except FileExistsError:
        return
    time.sleep(300)


def plant_faults() -> None:
    import cstrace

    profile, merge = cstrace.Capture.profile, cstrace.Profile.merge

    def faulty_profile(self: cstrace.Capture) -> cstrace.Profile:
        result = profile(self)
        note("decoded", self.path.name)
        if self.path.name == "poison":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.path.name == "victim":
            await_kill("decoder")
        return result

    def faulty_merge(profiles: Iterable[cstrace.Profile]) -> cstrace.Profile:
        result = merge(profiles)
        note("merged", result.captures)
        if result.captures == 64:
            await_kill("merger")
        return result

    cstrace.Capture.profile = faulty_profile  # type: ignore[method-assign]
    cstrace.Profile.merge = staticmethod(faulty_merge)  # type: ignore[method-assign]


sys.addaudithook(stay_on_loopback)
if any(word.endswith("default_worker.py") for word in sys.orig_argv):
    plant_faults()
