import numpy as np
import pytest
from montecarlo import assert_same_shares, assert_within_error
from scipy import stats
from sweeps import assert_same, cli, experiment

import mcengine as mc
from mcengine.api.precision_rule import checkpoints


@mc.study(shared="scale")
def noisy(rng, sd, scale):
    return rng.normal(0, sd) * scale


def precise(mcse=0.05, scale=(1,), cap=20_000):
    return experiment(noisy, cap, sd=[0.1, 1, 2, 50], scale=list(scale), precision={"of": "value", "mcse": mcse})


def test_each_cell_stops_when_every_shared_value_is_precise(store):
    ds = mc.run(precise(scale=[1, 2]), store).load()
    used = (ds.status == 1).sum("replication")
    assert (ds.status == np.where(ds.replication < used, 1, 3).T).all()
    assert used.sel(sd=[0.1, 50]).values.tolist() == [100, 20_000]
    errors = (ds.value.std("replication", ddof=1) / np.sqrt(used)).sel(sd=[1, 2], scale=2)
    assert ((errors > 0.05 / 1.2) & (errors <= 0.05)).all()


@pytest.mark.slow
def test_stops_do_not_depend_on_workers_interruptions_or_history(tmp_path, store):
    serial = mc.run(precise(scale=[1, 2]), tmp_path / "serial", workers=1)

    def interrupt(event):
        if isinstance(event, mc.Progress) and event.finished > 1500:
            raise mc.Interrupted

    mc.run(precise(0.2, cap=300), store, batch_seconds=0)
    for _ in range(3):
        with pytest.raises(mc.Interrupted):
            mc.run(precise(scale=[2]), store, callbacks=[interrupt])
    assert_same(mc.resume(store), serial)


@pytest.mark.slow
def test_a_run_of_equal_values_is_not_precision(store):
    @mc.study(block=100)
    def covers(rng, size, copy):
        return rng.random(size) < 0.99

    sweep = experiment(covers, 20_000, copy=range(300), precision={"of": "value", "mcse": 0.002})
    values = mc.run(sweep, store).value.load()
    means = values.mean("replication")
    assert (values.count("replication") > 500).all()
    assert (means == 1).mean() < 0.01
    assert_within_error(means.std(), 0.002, 0.002 / np.sqrt(2 * 300), rounding=0.002 * (1 - 1.2**-0.5))


def test_a_constant_output_stops_in_the_end(store):
    ds = mc.run(experiment(lambda rng: 1, 10**5, precision={"of": "value", "mcse": 0.002}), store)
    assert 700 < ds.value.count() < 900


@pytest.mark.slow
def test_skewed_values_have_little_bias_and_are_as_well_covered_as_with_a_fixed_count(tmp_path):
    @mc.study(block=1000)
    def study(rng, size, copy):
        return {"estimate": rng.lognormal(0, 1.5, size)}

    def means_and_errors(label, cap, **keys):
        values = mc.run(experiment(study, cap, copy=range(400), **keys), tmp_path / label).estimate.load()
        count = values.count("replication")
        return values.mean("replication"), values.std("replication", ddof=1) / np.sqrt(count), count

    truth = np.exp(1.5**2 / 2)
    means, errors, counts = means_and_errors("stopped", 20_000, precision={"of": "bias", "mcse": 0.4, "truth": 0})
    fixed, fixed_errors, _ = means_and_errors("fixed", int(counts.median()))
    # The rule leaves a bias of about a tenth of the error asked for. Without it, that is two thirds.
    assert_within_error(means.mean(), truth, means.std() / 20, rounding=0.11 * 0.4)
    shares = [float((abs(m - truth) < 1.96 * e).mean()) for m, e in ((means, errors), (fixed, fixed_errors))]
    assert_same_shares(shares[0], 400, shares[1], 400)


def test_a_cell_stops_only_with_enough_replications_for_its_skewness(store):
    @mc.study(block=100)
    def study(rng, size, sigma):
        return rng.lognormal(0, sigma, size)

    ds = mc.run(experiment(study, 10**5, sigma=[0.01, 0.8], precision={"of": "value", "mcse": 1}), store).load()
    for values in ds.value.values:
        enough = (n for n in checkpoints(100, 10**5) if n >= 50 * stats.skew(values[:n]) ** 2)
        assert np.isfinite(values).sum() == next(enough)
    assert ds.value.count("replication")[0] == 100 < ds.value.count("replication")[1]


def test_a_cell_that_reaches_its_cap_first_says_so_until_it_is_precise(store, capsys):
    def run(cap):
        mc.run(experiment(noisy, cap, sd=[0.1, 1], scale=1, precision={"of": "value", "mcse": 0.08}), store)
        return capsys.readouterr().err, mc.status(store).capped

    for _ in range(2):
        notice, cells = run(110)
        assert "1 cell reached the cap" in notice
        assert cells == [{"sd": 1}]
    for command in ("status", "show"):
        assert "(sd=1)" in cli(command, store).stdout
    assert run(1000) == ("", [])
