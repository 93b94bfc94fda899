from pathlib import Path

import pytest
from support import build, record


@pytest.fixture(scope="session")
def recording(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The perf.data of `steps 50`."""
    folder = tmp_path_factory.mktemp("recording")
    return record(build(folder), 50, folder / "perf.data")
