import functools
import json
import math
import os

import numpy as np
import pytest
from montecarlo import assert_binomial, assert_within_error
from scipy import optimize, stats
from sweeps import cli, contents, experiment, write_experiment

import mcengine as mc
from mcengine.analysis.search import Search


def t_power(n, effect=0.3):
    critical = stats.t.isf(0.025, n - 1)
    return stats.nct.sf(critical, n - 1, effect * n**0.5) + stats.nct.sf(critical, n - 1, -effect * n**0.5)


T_SIZE = math.ceil(optimize.brentq(lambda n: t_power(n) - 0.8, 10, 300))


def test_intervals_cover_over_repeated_searches():
    rng, covered = np.random.default_rng(1), []
    power = functools.cache(t_power)
    for _ in range(300):
        draws = {}

        def evaluate(n, count, draws=draws):
            share = draws.setdefault((n, count), rng.binomial(count, min(power(n), 1)) / count)
            return share, math.sqrt(share * (1 - share) / count)

        answer = Search(evaluate, 0.8, None, 4, 500, 10**6, 0.02).run(32)
        covered.append(answer.lower <= T_SIZE <= answer.upper)
    assert_binomial(min(np.mean(covered), 0.95), 300, 0.95)  # whole numbers make the intervals wider than they need be


@pytest.mark.parametrize(
    ("target", "size", "outcome"),
    [(1 / 776.5, 777, "found"), (1e-9, None, "out of reach"), (2, 4, "met at the smallest size")],
)
def test_a_figure_without_noise(target, size, outcome):
    answer = Search(lambda n, _: (1 / n, 0), target, None, 4, 10**5, 100, 0.02).run(32)
    assert answer.outcome == outcome
    assert answer[:3] == (size,) * 3 if size else math.isnan(answer.size)


def assert_size(size, lower, upper, used, expected):
    assert_within_error(size, expected, (upper - lower) / 2 / 1.96, 1)
    assert upper - lower <= 0.04 * size + 1
    return used


@pytest.mark.slow
def test_a_t_test_from_the_command_line_resumes(tmp_path):
    code = (
        "import mcengine as mc\nfrom scipy import special\n@mc.study(block=64)\ndef study(rng, size, n):\n    x = rng.normal(0.3, 1, (size, n))\n"
        "    return {'rejects': abs(x.mean(axis=1)) / x.std(axis=1, ddof=1) * n**0.5 > special.stdtrit(n - 1, 0.975)}\n"
    )
    command = ["size", write_experiment(tmp_path, code, replications=10**5), "--target", "rejects>=0.8", "--json"]
    (found,) = json.loads(cli(*command, cwd=tmp_path).stdout)
    used = assert_size(*(found[key] for key in ("n", "n_lower", "n_upper", "replications")), T_SIZE)
    # A grid from 10 to 1,000 in steps of the interval's width, with an error of 2% in n at each point:
    slope = (t_power(T_SIZE + 1) - t_power(T_SIZE - 1)) / 2 * T_SIZE
    assert used < math.log(100) / 0.04 * 0.16 * (1.96 / 0.02 / slope) ** 2 / 10
    before = contents(tmp_path)
    assert json.loads(cli(*command, cwd=tmp_path).stdout) == [found]
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_warners_design_in_each_cell(tmp_path):
    found = mc.solve(
        experiment("estimation", 10**5, design="warner", p=[0.6, 0.8, 0.501], prevalence=0.2),
        tmp_path,
        of="rmse",
        target=0.03,
    )
    for p in (0.6, 0.8):
        closed = (0.16 + p * (1 - p) / (2 * p - 1) ** 2) / 0.03**2
        used = assert_size(*(found[key].sel(p=p).item() for key in ("n", "n_lower", "n_upper", "replications")), closed)
        assert used < math.log(100) / 0.04 * 2 * (1.96 / 0.02) ** 2 / 10
    assert found.outcome.sel(p=0.501) == "out of reach"


def test_all_steps_of_a_search_share_their_workers(tmp_path):
    def trial(rng, n):
        return {"size": n, "process": os.getpid()}

    experiment = mc.Experiment(mc.study(unrepeatable="process")(trial), replications=10, seed=1)
    assert mc.solve(experiment, tmp_path, of="size", target=500, workers=1).n == 500
    ds = mc.open(next(tmp_path.glob("*.zarr")))
    assert ds.sizes["n"] > 3
    assert ds.process.min() == ds.process.max()
