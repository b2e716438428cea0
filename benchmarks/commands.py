"""The commands that take a store, and their functions, beside the lines of xarray that a user would write."""

from functools import cache, partial
from pathlib import Path

from sweeps import experiment_file
from timing import Row, cli

import mcengine as mc

STUDY = """
import mcengine as mc

@mc.study(block=1000, per_cell=lambda a: {"truth": a})
def study(rng, size, a, spread):
    return {"estimate": rng.normal(a, spread, size), "se": rng.uniform(0.5, 1.5, size)}

def power(rng, n, effect):
    x = rng.normal(effect, 1, n)
    return x.mean() * n**0.5 / x.std(ddof=1) > 1.96
"""
GRID = "a = { start = 1, stop = 12, step = 1 }\nspread = [1, 2]"
SIZES = (5, 10_000, 100_000, 1_000_000)
OPEN = "import xarray as xr; ds = xr.open_zarr(store); r = 'replication'; n = ds.sizes[r]\n"
MEANS = "x = ds[['estimate', 'se']]; m = xr.concat([x.mean(r), x.std(r) / n**0.5], 'part').compute()\n"
MEASURES = """
e, reach = ds.estimate - ds.truth, 1.96 * ds.se
x = xr.Dataset({"bias": e, "mse": e**2, "modelse": ds.se**2, "coverage": abs(e) < reach, "width": 2 * reach})
x = x.assign(power=abs(ds.estimate) > reach, becoverage=abs(e - e.mean(r)) < reach)
m = xr.concat([x.mean(r), x.std(r) / n**0.5], "part").compute()
"""
DRAW = """
import io; from matplotlib.figure import Figure
def draw(name, file, **options):
    panel = (figure := Figure(layout="constrained")).subplots()
    for spread in (1, 2):
        panel.errorbar(m.a, *m[name].sel(spread=spread).transpose("part", "a"), label=spread)
    figure.legend(); figure.savefig(file, **options)
"""
COMMANDS = {  # our command, our Python and theirs
    "status": ("status {}", "mc.status(store)", "xr.Dataset({k: (ds.status == k).sum() for k in range(4)}).compute()"),
    "resume, finished": ("resume {}", "mc.resume(store)", "(ds.status == 0).any().compute()"),
    "show": ("show {}", None, MEANS + "m.to_dataframe().to_string()"),
    "show --measure all": ("show {} --measure all", "mc.performance(mc.open(store)).compute()", MEASURES),
    "show --compare": (
        "show {} --compare spread=1",
        "mc.compare(mc.open(store), 'spread', 1).compute()",
        MEASURES + "m - m.sel(spread=1)",
    ),
    "show --summary": (
        "show {} --summary",
        "mc.summarise(mc.open(store)).compute()",
        MEANS + "x.chunk(replication=-1).quantile([0.25, 0.5, 0.75], r).compute()",
    ),
    "plot": (
        "plot {} --var estimate -o out/a.png",
        "mc.plots.curves(mc.open(store), 'estimate').savefig('out/a.png', dpi=150)",
        MEANS + DRAW + "draw('estimate', 'out/a.png', dpi=150)",
    ),
    "report": (
        "report {} -o out/a.html",
        None,
        MEASURES + DRAW + "for name in ('bias', 'mse', 'coverage'): draw(name, io.BytesIO(), format='svg')\n"
        "m.to_dataframe().to_html('out/a.html')",
    ),
    "export, CSV": (
        "export {} out/a.csv",
        "mc.export(mc.open(store), 'out/a.csv')",
        "ds.to_dataframe().to_csv('out/a.csv')",
    ),
    "export, Parquet": (
        "export {} out/a.parquet",
        "mc.export(mc.open(store), 'out/a.parquet')",
        "ds.to_dataframe().to_parquet('out/a.parquet')",
    ),
    "replay": (
        "replay {} -r 3 --sel a=2,spread=1",
        "mc.replay(store, 3, a=2, spread=1)",
        "ds.sel(a=2, spread=1, replication=3).compute()",
    ),
    "verify": ("verify {}", "mc.verify(store)", "ds.max().compute()"),
}
BISECTION = """
import numpy as np; from stored import power
low, high, rng = 4, 100_000, np.random.default_rng(1)
while high - low > max(1, low / 50):
    n = round((low * high) ** 0.5)
    low, high = (low, n) if np.mean([power(rng, n, effect) for _ in range(10_000)]) >= 0.8 else (n, high)
"""


@cache
def stored(replications):
    Path("stored.py").write_text(STUDY)
    mc.run(experiment_file("stored", "stored.py:study", replications, GRID), f"{replications}.zarr", progress=False)
    return f"{replications}.zarr"


def by_command(name, replications):
    store = stored(replications)
    return cli(COMMANDS[name][0].format(store)), ["-c", f"store = {store!r}\n{OPEN}{COMMANDS[name][2]}"]


def by_function(name, replications):
    _, ours, theirs = COMMANDS[name]
    return [partial(exec, code, {"mc": mc, "store": stored(replications)}) for code in (ours, OPEN + theirs)]


def size(is_python, n):
    """For the power of a t test. Ours also gives an interval, and can resume."""
    Path("stored.py").write_text(STUDY)
    effect = round(2.8 / n**0.5, 4)
    file = experiment_file("power", "stored.py:power", 100_000, f"effect = {effect}")
    theirs = f"effect = {effect}\n{BISECTION}"
    if is_python:
        theirs = STUDY + theirs.replace("from stored import power", "")
        return partial(mc.solve, file, "out/size", of="value", target=0.8, progress=False), partial(exec, theirs, {})
    return cli(f"size {file} --target value=0.8 --store out/size"), ["-c", theirs]


def rows():
    yield Row("`mcengine init`", "limit: starting Python", "files", (1,), lambda _: (cli("init out"), ["-c", ""]))
    for name, (_, function, _) in COMMANDS.items():
        sizes, (command, comma, variant) = SIZES[: 3 if "export" in name else 4], name.partition(",")
        yield Row(f"`mcengine {command}`{comma}{variant}", "xarray", "replications", sizes, partial(by_command, name))
        if function:
            feature = f"`{function.partition('(')[0]}`{comma}{variant}"
            yield Row(feature, "xarray", "replications", sizes, partial(by_function, name))
    for feature, is_python in (("`mcengine size`", False), ("`mc.solve`", True)):
        yield Row(feature, "bisection in NumPy", "n", (20, 370, 3700), partial(size, is_python))
