import numpy as np
import pytest

import mcengine as mc
from mcengine._random import state_view


def test_writing_the_view_sets_the_generator():
    source, target = np.random.SFC64(1), np.random.SFC64(2)
    state_view.live_words(target, 4)[:] = source.state["state"]["state"]
    assert target.random_raw() == source.random_raw()


def test_another_layout_is_refused(monkeypatch):
    view = state_view._view
    monkeypatch.setattr(state_view, "_view", lambda generator, count: view(generator, count)[::-1])
    state_view._check_layout.cache_clear()
    with pytest.raises(mc.SweepError, match="lays out"):
        state_view.live_words(np.random.SFC64(1), 4)
