"""What the examples in docstrings take for granted: `mc`, `np`, and an empty folder."""

import numpy as np
import pytest

import mcengine as mc


@pytest.fixture(autouse=True)
def _doctest_setting(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(mc=mc, np=np)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
