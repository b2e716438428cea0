import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.cbook import boxplot_stats
from montecarlo import assert_within_error
from sweeps import ROOT, experiment

import mcengine as mc
from mcengine.store.local import LocalFiles


def studies(count, replications, seed=1):
    """Many simulation studies of two rival estimators, one of them skewed and biased."""
    x = np.random.default_rng(seed).gamma(1.5, 1 / 1.5, (count, replications, 6))
    estimate = np.stack([x.mean(axis=2), 1.3 * np.median(x, axis=2)], axis=1)
    se = np.stack([x.std(axis=2, ddof=1) / 6**0.5] * 2, axis=1)
    dims = ("study", "rival", "replication")
    return xr.Dataset({"estimate": (dims, estimate), "se": (dims, se)}, {"rival": ["mean", "median"]})


@pytest.fixture(scope="module")
def misim(shared):
    """White's example, and our measures of it."""
    data = pd.read_csv(shared / "data/MIsim.csv").rename(columns={"dataset": "replication"})
    ds = data.set_index(["method", "replication"]).to_xarray()
    compared = mc.compare(ds, "method", "CC", estimate="b")
    return ds, mc.performance(ds, 0.5, estimate="b").merge(compared, compat="override")


def test_measures_against_stata(misim, shared_rows):
    _, found = misim
    for row in shared_rows("data/MIsim_expected_stata.csv"):
        name, at = {"cover": "coverage"}.get(row["stat"], row["stat"]), found.sel({"method": [row["method"]]})
        assert at[name].item() == pytest.approx(float(row["est"]), rel=1e-5, abs=1e-9)
        if name not in ("empse", "relerror", "relprec"):
            assert at[f"{name}_mcse"].item() == pytest.approx(float(row["mcse"]), rel=1e-5, abs=1e-6)


def test_the_errors_for_which_stata_assumes_normality_against_the_jackknife(misim):
    """The two differ by terms of order 1/N."""
    ds, found = misim

    def without_each(method, column):
        values = ds[column].sel({"method": [method]}).values[0]
        return np.array([np.delete(values, left_out) for left_out in range(1000)])

    sd, reference = (without_each(method, "b").std(axis=1, ddof=1) for method in ("MI_T", "CC"))
    model = np.sqrt((without_each("MI_T", "se") ** 2).mean(axis=1))
    for name, values in {
        "empse": sd,
        "relerror": 100 * (model / sd - 1),
        "relprec": 100 * (reference / sd) ** 2,
    }.items():
        assert found[f"{name}_mcse"].sel({"method": ["MI_T"]}).item() == pytest.approx(
            values.std() * 999**0.5, rel=0.02
        )


@pytest.mark.parametrize("paired", [None, False])
def test_each_error_is_the_spread_over_repeated_studies(paired):
    ds = studies(600, 1500)
    if paired is False:
        ds = xr.concat([ds.isel(rival=[0]), studies(600, 1500, seed=2).isel(rival=[1])], "rival")
    found = (
        mc.performance(ds, 1, null=0.5)
        .merge(mc.compare(ds, "rival", "mean", 1, paired=paired), compat="override")
        .sel(rival="median")
    )
    names = [name for name in found if f"{name}_mcse" in found and name != "ties"]
    assert len(names) == (18 if paired is None else 15)
    ratios = [float(found[name].std(ddof=1) / np.sqrt((found[f"{name}_mcse"] ** 2).mean())) for name in names]
    assert_within_error(ratios, 1, 1 / np.sqrt(2 * 600))


@settings(max_examples=12)
@given(st.integers(1, 40), st.sampled_from([0, 1e7]), st.integers(0, 99))
def test_chunks_gaps_and_offsets_against_plain_numpy(chunk, offset, seed):
    ds = studies(2, 40, seed)
    ds["status"] = ("study", "replication"), np.random.default_rng(seed).choice([0, 1, 1, 1, 2], (2, 40))
    ds["estimate"] += offset
    ds.estimate[0, 0, :3] = np.nan
    found, b = mc.performance(ds.chunk(replication=chunk), 1).compute(), ds.estimate.where(ds.status == 1)
    reach, n = 1.959963984540054 * ds.se, b.count("replication")
    expected = {
        "bias": (b - 1).mean("replication"),
        "empse": b.std("replication", ddof=1),
        "mse_mcse": ((b - 1) ** 2).std("replication", ddof=1) / np.sqrt(n),
        "becoverage": (abs(b - b.mean("replication")) <= reach).sum("replication") / n,
        "n_used": n,
        "n_failed": (ds.status == 2).sum("replication"),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("wide", ["estimate", "se", "ci_lower", "ci_upper", "truth", "status"])
def test_an_axis_that_only_one_input_has(wide):
    ds = studies(1, 30).isel(study=0)
    ds = ds.assign(ci_lower=ds.estimate - ds.se, ci_upper=ds.estimate + ds.se, truth=1.0, status=xr.ones_like(ds.se))
    step = xr.DataArray([0, 1, 2], {"extra": [0, 1, 2]})
    ds[wide] = ds[wide] + (step * (ds.replication == 25) if wide == "status" else step / 10)
    full = ds.broadcast_like(step)
    for measure, *arguments in ((mc.performance,), (mc.compare, "rival", "mean")):
        expected = measure(full, *arguments)
        for name in (name for name in expected if f"{name}_mcse" in expected):
            found = measure(ds.chunk(replication=20), *arguments, measures=[name]).compute()
            for key in (name, f"{name}_mcse"):
                np.testing.assert_allclose(*xr.broadcast(expected[key], found[key]), atol=1e-12, err_msg=key)


def test_a_measure_reads_only_the_variables_that_it_needs(monkeypatch):
    ds = mc.open(ROOT / "tests/stores/estimation.zarr")
    keys, read = [], LocalFiles.read
    monkeypatch.setattr(LocalFiles, "read", lambda files, key: keys.append(key) or read(files, key))
    mc.performance(ds, measures=["rmse"]).compute()
    assert {key.partition("/")[0] for key in keys if "/" in key} == {"estimate", "truth"}


LIMITS = xr.Dataset({"ci_lower": ("replication", [0, 0, 2, np.nan]), "ci_upper": ("replication", [1, 3, 3, 3])})


def test_coverage_from_limits_alone():
    found = mc.performance(LIMITS, 1)
    assert (found.coverage, found.power, found.width, found.n_used) == pytest.approx((2 / 3, 1 / 3, 5 / 3, 3))


def test_variables_of_other_names():
    renamed = LIMITS.rename(ci_lower="low", ci_upper="high")
    xr.testing.assert_identical(mc.performance(renamed, 1, ci_lower="low", ci_upper="high"), mc.performance(LIMITS, 1))


@pytest.mark.parametrize(
    ("truth", "measure", "message"),
    [(1, "bias", "needs a variable 'estimate'"), (None, "coverage", r"needs the truth: give truth=\.$")],
)
def test_a_measure_says_what_it_lacks(truth, measure, message):
    with pytest.raises(mc.InputError, match=message):
        mc.performance(LIMITS, truth, measures=[measure])


def test_summaries_against_matplotlib():
    ds = studies(2, 101)
    ds.estimate[0, 0, 0] = np.nan
    values = ds.estimate.values[0, 0, 1:]
    box = boxplot_stats(values)[0]
    expected = [box["mean"], values.std(ddof=1), *(box[key] for key in ("med", "q1", "q3", "iqr", "whislo", "whishi"))]
    assert mc.summarise(ds.chunk(replication=9)).estimate[0, 0].values == pytest.approx(expected)


def rivals(rng, n, fitter):
    x = rng.normal(size=n)
    return {"estimate": x.mean() if fitter == "mean" else np.median(x), "se": n**-0.5}


@pytest.fixture(scope="module")
def fitters(tmp_path_factory):
    sweep = experiment(rivals, 500, n=[1, 9], fitter=["mean", "median"], same_data="fitter")
    return mc.run(sweep, tmp_path_factory.mktemp("fitters") / "sweep.zarr")


def test_results_stay_lazy(fitters):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        mc.compare(fitters, "fitter", "mean", 0)
        mc.compare(fitters, "n", 1, 0)
        mc.performance(fitters, 0)
        mc.summarise(fitters)


def test_rivals_on_the_same_data_are_paired(fitters):
    paired = mc.compare(fitters, "fitter", "mean", 0)
    assert paired.ties.sel(fitter="median").values.tolist() == [1, 0]
    assert paired.closeness.sel(fitter="median", n=1) == 0.5


def test_independent_rivals_have_no_closeness(fitters):
    assert "closeness" not in mc.compare(fitters, "n", 1, 0)
    with pytest.raises(mc.InputError, match="independent"):
        mc.compare(fitters, "n", 1, 0, measures=["closeness"])


def test_one_cell_reads_only_its_chunks(store, monkeypatch):
    ds = mc.run(experiment(mc.study(block=10**5)(lambda rng, size, a: rng.random(size)), 2 * 10**5, a=[3, 1, 2]), store)
    keys, read = [], LocalFiles.read
    monkeypatch.setattr(LocalFiles, "read", lambda files, key: keys.append(key) or read(files, key))
    ds.value.sel(a=1).mean().compute()
    assert sorted(keys) == ["value/c.1.0", "value/c.1.1"]


@pytest.mark.slow
def test_precision_of_a_measure(store):
    sweep = experiment(rivals, 50_000, n=[4, 16], fitter="mean", precision={"of": "rmse", "mcse": 0.005, "truth": 0})
    errors = mc.performance(mc.run(sweep, store), 0).rmse_mcse
    assert ((errors > 0.005 / 1.25) & (errors <= 0.005)).all()


def test_precision_of_a_measure_needs_the_truth(store):
    with pytest.raises(mc.InputError, match="add truth"):
        mc.run(experiment(rivals, n=4, fitter="mean", precision={"of": "rmse", "mcse": 1}), store)
