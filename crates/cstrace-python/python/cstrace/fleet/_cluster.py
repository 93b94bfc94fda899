"""A Ray cluster that keeps to this machine."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

# Without this, Ray listens on every interface, and finds its address by pointing a socket at a
# public DNS server. Despite the name it applies to Linux too. Ray reads it when it is imported.
_CLUSTERS = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


@contextmanager
def local_cluster(workers: int | None = None) -> Iterator[None]:
    """Runs Ray on loopback, with no dashboard, no usage reports and no request to any other host.

    `workers` defaults to one for each core. Enter this before anything imports `ray`.
    """
    if "ray" in sys.modules and sys.modules["ray._private.ray_constants"].ENABLE_RAY_CLUSTER:
        raise RuntimeError(f"ray is imported already, and would listen beyond loopback: set {_CLUSTERS}=0 first")
    with _environment({"HOME": _home().name, _CLUSTERS: "0", "RAY_USAGE_STATS_ENABLED": "0"}):
        import ray

        if ray.is_initialized():
            raise RuntimeError("this process is connected to a Ray cluster already")
        try:
            # A TPU that Ray found would have it ask the cloud's metadata server for the model.
            ray.init("local", num_cpus=workers, num_gpus=0, resources={"TPU": 0}, include_dashboard=False)
            yield
        finally:
            ray.shutdown()


@cache
def _home() -> "tempfile.TemporaryDirectory[str]":
    """A home folder for Ray. It lasts as long as this process, which remembers the token that Ray puts there."""
    folder = tempfile.TemporaryDirectory(prefix="cstrace-")
    home = Path(folder.name)
    # Even with usage reports off, Ray asks three clouds' metadata servers where it is running,
    # unless this file in the home folder tells it.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # perf's and debuginfod's caches, and the user's Python packages.
    for name in (".debug", ".cache", ".local", "Library"):
        if (Path.home() / name).exists():
            (home / name).symlink_to(Path.home() / name)
    return folder


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)
