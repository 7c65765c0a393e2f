import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("ANTUMBRA_CORPUS")
    if not folder:
        pytest.skip("ANTUMBRA_CORPUS is unset: it names the folder of public runs and traces")
    return Path(folder)
