import csv
from pathlib import Path

import pytest
from hypothesis import Phase, settings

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


@pytest.fixture(scope="session")
def shared_rows():
    def read(name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs {name} in a folder 'shared' beside the checkout")
        with (SHARED / name).open() as file:
            return list(csv.DictReader(file))

    return read
