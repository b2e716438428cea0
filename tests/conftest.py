import csv
import json
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from miniature import IN_MINIATURE

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "sweep.zarr"


@pytest.fixture
def miniature(monkeypatch):
    """Saves, merges and folds come all the time, and chunks are small."""
    for name, value in IN_MINIATURE.items():
        monkeypatch.setattr(name, value)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.exists():
        pytest.skip("needs the folder 'shared', with public data and reference figures, beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def expected(shared):
    """What the R packages give for the public surveys."""
    return json.loads((shared / "data/expected.json").read_text())


@pytest.fixture(scope="session")
def shared_rows(shared):
    def read(name):
        with (shared / name).open() as file:
            return list(csv.DictReader(file))

    return read
