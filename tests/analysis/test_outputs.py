import io
import itertools
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from clusters import needs
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sweeps import ROOT, assert_same, cli, experiment

import mcengine as mc
from mcengine.analysis import export
from mcengine.analysis.quantities import summary_of

HOSTILE = ["<img src=x onerror=\"document.title='run'\">", "=1+1", "a|b_$&"]


@mc.study(shared="shrink", per_cell=lambda n: {"truth": 1, "protection": 1 / n})
def trial(rng, n, label, shrink):
    if rng.random() < 0.02:
        raise ValueError("<b>bold</b>")
    return {"estimate": rng.normal(1, n**-0.5) * shrink, "se": n**-0.5}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    store = tmp_path_factory.mktemp("outputs") / "sweep.zarr"
    with pytest.warns(RuntimeWarning):
        mc.run(
            experiment(trial, 200, n=[4, 9, 25], label=HOSTILE, shrink=[1, 0.9], where="n < 25 or label != '=1+1'"),
            store,
        )
    return store


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (["--format", "csv"], ",'=1+1,"),
        (["--format", "markdown", "--compare", "shrink=1", "--measure", "wins"], r"a\|b\_\$\&"),
        (["--format", "latex", "--summary"], r"a$|$b\_\$\&"),
        (["--format", "html"], "&lt;img src=x"),
    ],
)
def test_tables_keep_labels_as_text(sweep, command, options, text):
    assert text in command("show", sweep, *options).stdout


def test_a_csv_table_holds_the_labels_and_the_measures(sweep, command):
    table = pd.read_csv(io.StringIO(command("show", sweep, "--format", "csv", "--measure", "bias,coverage").stdout))
    assert table.label.unique().tolist() == [HOSTILE[0], "'=1+1", HOSTILE[2]]
    bias = mc.performance(mc.open(sweep)).bias.values.ravel()
    assert (abs(table.bias - bias) <= table.bias_mcse / 5).sum() == np.isfinite(bias).sum() == 16


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".nc"])
def test_exports_hold_every_value(sweep, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(export, "_VALUES_AT_ONCE", 4000)
    ds, path = mc.open(sweep).load(), tmp_path / f"out{suffix}"
    mc.export(mc.open(sweep), path)
    if suffix == ".nc":
        return assert_same(ds, xr.load_dataset(path))
    table = pd.read_csv(path) if suffix == ".csv" else pd.read_parquet(path)
    assert ("=1+1" in set(table.label)) == (suffix != ".csv")
    assert len(table) == 8 * 200 * 2
    back = (
        table.assign(label=table.label.str.lstrip("'")).set_index(["n", "label", "replication", "shrink"]).to_xarray()
    )
    return np.testing.assert_allclose(back.estimate.reindex_like(ds), ds.estimate, rtol=1e-12)


@pytest.mark.parametrize("kind", mc.plots.__all__)
def test_pictures_have_no_overlapping_labels(sweep, kind):
    ds = mc.open(sweep).assign_coords(label=["first", "a $econd", "the third"])
    figure = getattr(mc.plots, kind)(ds.sel(shrink=[0.9]) if kind == "zipper" else ds)
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    texts = [
        *figure.legends,
        *figure.texts,
        *(t for p in figure.axes for t in (p.title, p.xaxis.label, p.yaxis.label, *p.texts) if t.get_text()),
    ]
    boxes = [text.get_window_extent(renderer) for text in texts]
    assert len(boxes) > 2
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("kind", mc.plots.__all__)
def test_pictures_number_the_axes_that_have_no_labels(sweep, kind):
    ds = mc.open(sweep).isel(shrink=[1]).drop_vars(["label", "shrink"])
    assert "shrink = 0" in getattr(mc.plots, kind)(ds).get_supxlabel()


@pytest.mark.parametrize("draw", [mc.plots.curves, mc.plots.nested_loop])
@pytest.mark.parametrize("case", ["coverage", "protection", "first variable", "bands"])
def test_a_summary_gives_the_same_pictures_as_the_results(sweep, draw, case):
    ds = mc.open(ROOT / "tests/stores/format_1.zarr" if case == "bands" else sweep)
    of = case if case in ("coverage", "protection") else None
    ds = ds if of else ds.drop_vars("truth", errors="ignore")
    variables = [name for name in ds if name != "status"]
    pictures = []
    for source in (ds, summary_of(ds, ["coverage", *variables] if of else variables)):
        draw(source, of).savefig(picture := io.BytesIO(), format="raw", dpi=40)
        pictures.append(picture.getvalue())
    assert pictures[0] == pictures[1]


def test_a_curve_shows_the_measure(sweep):
    ds = mc.open(sweep).sel(label="=1+1", shrink=0.9)
    np.testing.assert_array_equal(
        mc.plots.curves(ds, "bias").axes[0].lines[0].get_ydata().astype(float), mc.performance(ds).bias
    )


def test_a_hue_with_one_value_gives_one_curve(sweep):
    ds = mc.open(sweep).sel(label="=1+1", shrink=[0.9])
    assert len(mc.plots.curves(ds, "bias", hue="shrink").axes[0].containers) == 1


def test_a_report_of_a_sweep_without_results(tmp_path, store, command):
    with pytest.raises(mc.SweepError):
        mc.run(experiment(lambda rng: 1 / 0, 1000), store)
    command("report", store)
    page = (tmp_path / "sweep.html").read_text()
    assert "not finished" in page
    assert "ZeroDivisionError" in page


@pytest.mark.slow
def test_the_report_in_a_browser(sweep, tmp_path):
    needs("chromium")
    cli("report", sweep, "-o", tmp_path / "report.html")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync dump-dom"
    options = [*(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/profile"]
    if os.geteuid() == 0:
        options.append("--no-sandbox")
    page = subprocess.run(
        ["chromium", *options, (tmp_path / "report.html").as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>sweep</title>" in page
    assert "&lt;img src=x" in page
    assert "&lt;b&gt;bold" in page
    assert [source[:5] for source in re.findall(r"<img [^>]*src=\"?([^\" ]*)", page)] == ["data:"] * 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks(tmp_path, path):
    import nbclient
    import nbformat

    shutil.copytree(ROOT / "experiments", tmp_path / "experiments")
    (tmp_path / "notebooks").mkdir()
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path / "notebooks")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    outputs = [output for output in outputs if not output.get("text", "").startswith("Compiling")]
    assert not [output.text for output in outputs if output.output_type == "stream"]
    assert any("image/png" in output.data for output in outputs)
    bars = [
        bar
        for output in outputs
        for bar in re.findall(r"<progress value='(\d+)' max='(\d+)'", output.data.get("text/html", ""))
    ]
    assert bars
    assert all(done == total for done, total in bars)
