import numpy as np
import pytest
from montecarlo import assert_within_error
from sweeps import assert_same, experiment

import mcengine as mc
from mcengine import api
from mcengine.analysis import stopping
from mcengine.sweep.run.events import Progress
from mcengine.sweep.run.execution import execute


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


def test_stops_do_not_depend_on_workers_interruptions_or_history(tmp_path, store):
    serial = mc.run(precise(scale=[1, 2]), tmp_path / "serial", workers=1)

    def interrupt(event):
        if isinstance(event, Progress) and event.finished > 1500:
            raise mc.Interrupted

    mc.run(precise(0.2, cap=300), store, batch_seconds=0)
    for _ in range(3):
        with pytest.raises(mc.Interrupted):
            execute(api.planned(precise(scale=[2]), store), interrupt, stopping)
    assert_same(mc.resume(store), serial)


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
