import numpy as np
from montecarlo import FALSE_ALARM, assert_within_error
from scipy import stats

from mcengine._random.streams import Streams


def streams(start, stop, identity=b"cell"):
    return Streams(identity, range(start, stop))


def test_a_row_does_not_depend_on_its_batch_and_far_rows_are_in_reach():
    far = 10**9
    assert (streams(far, far + 9).states("a")[4] == streams(far + 4, far + 5).states("a")[0]).all()


def test_cells_purposes_and_rows_share_no_word():
    words = [streams(0, 5000, identity).states(purpose) for identity in (b"1", b"2") for purpose in "ab"]
    assert np.unique(words).size == np.size(words)


def test_generators_against_new_numpy_generators():
    """An odd number of 32-bit draws leaves half a word behind, which must not reach the next row."""

    def draw(rng):
        return [*rng.integers(0, 100, 3, dtype=np.uint32), rng.normal(), rng.binomial(200, 0.3)]

    for rng, words in zip(streams(3, 9).generators("a"), streams(3, 9).states("a"), strict=True):
        fresh = np.random.SFC64()
        fresh.state = fresh.state | {"state": {"state": words}}
        assert draw(rng) == draw(np.random.Generator(fresh))


def test_first_draws_of_neighbouring_rows_are_independent_and_uniform():
    first = np.array([rng.random() for rng in streams(0, 100_000).generators("a")])
    assert stats.kstest(first, "uniform").pvalue > FALSE_ALARM
    lagged = [np.corrcoef(first[lag:], first[:-lag])[0, 1] for lag in (1, 2, 3, 64)]
    assert_within_error(lagged, 0, first.size**-0.5)


def test_spawned_streams_are_fresh_in_each_row_and_the_same_in_any_batch():
    def spawned(batch):
        return [
            [rng.spawn(1)[0].random(), rng.spawn(1)[0].random(), stats.qmc.Sobol(1, rng=rng).random(1).item()]
            for rng in batch.generators("a")
        ]

    whole = spawned(streams(0, 6))
    assert np.unique(whole).size == 18
    assert whole == spawned(streams(0, 2)) + spawned(streams(2, 6))
