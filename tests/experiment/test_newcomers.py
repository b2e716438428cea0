"""Studies as newcomers write them, with the libraries that they use. Each is right, or is refused with its cause."""

import numpy as np
import pytest
from montecarlo import assert_binomial, assert_within_error
from scipy import stats
from sweeps import assert_same, write_experiment

import mcengine as mc

pytestmark = pytest.mark.slow
HEAD = "import random, subprocess, tempfile\nfrom pathlib import Path\nimport numpy as np, pandas as pd\nimport mcengine as mc\n"


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    pytest.importorskip("sklearn")
    pytest.importorskip("statsmodels")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(tmp_path):
    """On one worker and on three, which must agree."""

    def run(code, replications=200):
        file = write_experiment(tmp_path, HEAD + code, replications=replications)
        one, three = (mc.run(file, f"{n}.zarr", workers=n, batch_seconds=0.05).load() for n in (1, 3))
        assert_same(one, three)
        assert (one.status == 1).all()
        return one

    return run


def assert_mean(values, expected):
    assert_within_error(
        values.mean("replication"), expected, values.std("replication") / values.sizes["replication"] ** 0.5
    )


def test_lasso_with_shuffled_folds_imported_inside(run):
    code = """
def study(rng):
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import KFold
    x = np.sin(np.arange(200.0) ** 2).reshape(40, 5)
    y = x[:, 0] + np.cos(np.arange(40.0) ** 3)
    return LassoCV(cv=KFold(4, shuffle=True), selection="random").fit(x, y).mse_path_.mean() + 1e-9 * random.random()
"""
    assert np.unique(run(code, 40).value).size == 40


def test_a_forest_on_made_up_data_with_no_random_state(run):
    code = """
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
model = RandomForestClassifier(5)
def study(rng):
    x, y = make_classification(80)
    x_train, x_test, y_train, y_test = train_test_split(x, np.random.permutation(y), stratify=None)
    return {"guess": model.fit(x_train, y_train).predict(x_test)[0] == np.random.randint(2), "first": x[0, 0]}
"""
    ds = run(code)
    assert np.unique(ds["first"]).size == 200
    assert_binomial(ds.guess.mean().item(), 200, 0.5)


def test_a_formula_fit_returns_its_coefficients_and_limits(run):
    code = """
import statsmodels.formula.api as smf
from scipy import stats
noise = stats.norm(0, 2)
def study(rng):
    data = pd.DataFrame({"x": np.random.randn(30), "z": np.random.rand(30)})
    data["y"] = 1 + 3 * data.x + noise.rvs(30)
    fit = smf.ols(random.choice(["y ~ x + z", "y ~ z + x"]), data).fit()
    return {"b": fit.params, "limits": fit.conf_int()}
"""
    ds = run(code, 300)
    assert_mean(ds.b.sel(b_dim_0=["Intercept", "x", "z"]), [1, 3, 0])
    lower, upper = ds.limits.sel(limits_dim_0="x").T
    assert_binomial(((lower < 3) & (upper > 3)).mean().item(), 300, 0.95)


def test_an_arma_series_from_statsmodels(run):
    code = "from statsmodels.tsa.arima_process import arma_generate_sample as arma\ndef study(rng): return arma([1, -0.6], [1], 1, burnin=60)[0]"
    assert stats.kstest(run(code, 500).value, stats.norm(0, 1.25).cdf).pvalue > 1e-4


def test_a_bootstrap_of_a_csv_file_that_is_then_corrected(run, tmp_path):
    code = (
        "def study(rng): return pd.read_csv('trial.csv').sample(6, replace=True).groupby('arm').y.mean().sort_values()"
    )
    (tmp_path / "trial.csv").write_text("arm,y\na,1\na,3\nb,2\nb,4\nc,9\n")
    values = run(code).value
    assert (values.min("replication").values.tolist(), values.max("replication").values.tolist()) == (
        [1, 2, 9],
        [3, 4, 9],
    )
    (tmp_path / "trial.csv").write_text("arm,y\na,1\na,3\nb,2\nb,4\nc,5\n")
    with pytest.raises(mc.InputError, match=r"trial\.csv"):
        run(code)


def test_data_in_hdf5(run, tmp_path):
    import h5py

    code = "import h5py\nDATA = Path(__file__).parent / 'cohort.h5'\ndef study(rng):\n    with h5py.File(DATA) as file: return rng.choice(file['x'][:])"
    for values in ([1, 2], [1, 3]):
        with h5py.File(tmp_path / "cohort.h5", "w") as file:
            file["x"] = values
        if values == [1, 2]:
            assert_mean(run(code).value, 1.5)
    with pytest.raises(mc.InputError, match=r"cohort\.h5"):
        run(code)


def test_a_program_that_gets_its_data_and_gives_its_answer_in_files(run, tmp_path):
    code = """
def study(rng):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/in.txt", x := rng.normal(size=5))
        subprocess.run(f"awk -f fit.awk {folder}/in.txt > {folder}/out.txt", shell=True, check=True)
        return {"theirs": float(np.loadtxt(f"{folder}/out.txt")), "ours": x.sum()}
"""
    (tmp_path / "fit.awk").write_text('{ s += $1 } END { printf "%.15g", s }')
    ds = run(code)
    np.testing.assert_allclose(ds.theirs, ds.ours, atol=1e-12)
    (tmp_path / "fit.awk").write_text('{ s += $1 } END { printf "%.15g", s / NR }')
    with pytest.raises(mc.InputError, match=r"fit\.awk"):
        run(code)


SLIPS = {
    "random_state=0 everywhere": (
        """
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
def study(rng): return Ridge().fit(*make_regression(30, 3, noise=1, random_state=0)).coef_
""",
        "fixed seed at study.py",
    ),
    "a sample with a fixed seed": (
        "DATA = pd.DataFrame({'y': range(100)})\ndef study(rng): return DATA.sample(9, random_state=1).y.mean()",
        "fixed seed",
    ),
    "the notebook's own rng in a helper": (
        "rng = np.random.default_rng(2024)\ndef simulate(n): return rng.normal(size=n)\ndef study(rng): return simulate(9).mean()",
        "made outside it, in 'rng'",
    ),
    "a splitter that holds a RandomState": (
        """
from sklearn.model_selection import ShuffleSplit
folds = ShuffleSplit(1, random_state=np.random.RandomState(0))
def study(rng): return rng.normal(size=20)[next(folds.split(range(20)))[0]].mean()
""",
        "made outside it, in 'folds'",
    ),
    "a model that goes on from its last fit": (
        """
from sklearn.linear_model import SGDRegressor
model = SGDRegressor(warm_start=True, max_iter=2, tol=None)
def study(rng): return model.fit(rng.normal(size=(9, 2)), rng.normal(size=9)).coef_
""",
        "keeps something",
    ),
    "noise added to the data in place": (
        "DATA = pd.DataFrame({'y': np.zeros(9)})\ndef study(rng):\n    DATA['y'] += rng.normal(size=9)\n    return DATA.y.mean()",
        "keeps something",
    ),
    "SciPy's quasi-random numbers without a seed": (
        "from scipy.stats import qmc\ndef study(rng): return qmc.LatinHypercube(2).random(8).prod(axis=1).mean()",
        "generator other than rng",
    ),
    "a program that seeds itself": (
        "def study(rng): return int(subprocess.check_output('od -An -N4 -tu4 /dev/urandom', shell=True))",
        "Give libraries and programs a seed",
    ),
}


@pytest.mark.parametrize(("code", "cause"), SLIPS.values(), ids=SLIPS)
def test_a_slip_is_refused_with_its_cause(run, code, cause):
    with pytest.raises(mc.InputError, match=cause):
        run(code)


def test_scikit_learn_is_recorded(run):
    import sklearn

    ds = run("from sklearn.utils import resample\ndef study(rng): return resample(range(9))[0]", 5)
    assert f'"scikit-learn": "{sklearn.__version__}"' in ds.versions
