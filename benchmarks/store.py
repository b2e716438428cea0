"""What a store costs at awkward shapes and on a slow service: `python benchmarks/store.py [PATTERN]`.

Each sweep runs in a new process, whose writes are counted as they are renamed into place.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from timing import CORES, print_table

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

STUDIES = """
import time
import mcengine as mc

def many(rng, outputs, seconds=0, a=0, b=0, c=0, d=0):
    if seconds:
        time.sleep(seconds)
    return dict(zip(NAMES, rng.random(outputs).tolist()))

NAMES = [f"x{i}" for i in range(200)]

@mc.study(block=1000)
def many_at_once(rng, size, outputs, a=0):
    return dict(zip(NAMES, rng.random((outputs, size))))

def curves(rng, a):
    return dict(zip(NAMES, rng.random((5, 80))))

def normal(rng, a=0, b=0, c=0, d=0, sd=1):
    return {"estimate": rng.normal(a, sd), "se": sd}

@mc.study(block=1000)
def normals(rng, size, sd):
    return {"estimate": rng.normal(0, sd, size)}
"""
_MEASURED = """
import json, os, sys, time
import mcengine as mc, studies
from mcengine.api import sweeps
written, rename = [], os.replace
os.replace = lambda draft, target: (written.append(os.path.getsize(draft)), rename(draft, target))
study, grid, keys, store, options = json.loads(sys.argv[1])
grid = {name: range(*entry) if isinstance(entry, list) and name != "sd" else entry for name, entry in grid.items()}
wall, cpu, moments = time.perf_counter(), time.process_time(), []
options["callbacks"] = [lambda event: moments.append((time.perf_counter() - wall, event.finished, event.total))]
try:
    sweeps.finish(sweeps.planned(mc.Experiment(getattr(studies, study), grid, seed=1, **keys), store, **options), False)
except mc.SweepError:
    assert "max_time" in options
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
print(json.dumps({"wall": wall, "cpu": cpu, "written": sum(written), "moments": moments[:: len(moments) // 500 + 1]}))
"""


def run(study, grid, replications, store="out.zarr", options=None, is_new=True, **keys):
    """A pair in `grid` is a range."""
    if is_new and "://" not in store:
        shutil.rmtree(store, ignore_errors=True)
    arguments = json.dumps([study, grid, keys | {"replications": replications}, store, options or {}])
    done = subprocess.run([sys.executable, "-c", _MEASURED, arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    sizes = [path.stat().st_size for path in Path(store).rglob("*") if path.is_file()]
    return SimpleNamespace(**json.loads(done.stdout), kept=sum(sizes), files=len(sizes))


def command(text):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "mcengine", *text.split()], check=True, capture_output=True)
    return time.perf_counter() - began


def amplification(*runs):
    written = sum(one.written for one in runs)
    return f"{written / 1e6:,.3g} MB written for {runs[-1].kept / 1e6:,.3g}: **{written / runs[-1].kept:.1f}×**"


def slow_replications():
    yield (
        "1 s replications of 10 outputs, for two minutes",
        amplification(run("many", {"outputs": 10, "seconds": 1, "a": [0, 4]}, 30 * CORES)),
    )
    yield (
        "2 ms replications of 200 outputs, for two minutes",
        amplification(run("many", {"outputs": 200, "seconds": 0.002, "a": [0, 100]}, 550 * CORES)),
    )


def grown_pilot():
    direct, pilot = (run("curves", {"a": [0, 100]}, count) for count in (600, 10))
    grown = run("curves", {"a": [0, 100]}, 600, is_new=False)
    yield (
        "100 cells of 5 × 80 values, grown from 10 to 600 replications",
        (f"{amplification(pilot, grown)}; **{grown.cpu / direct.cpu:.1f}×** the driver's CPU of a direct run"),
    )


def outputs():
    counts = (1, 10, 60, 120, 135, 200)

    def nanoseconds(study, values, n):
        replications = values // 20 // n // 1000 * 1000
        return 1e9 * run(study, {"outputs": n, "a": [0, 20]}, replications).cpu / (20 * n * replications)

    for name, study, values in (("a vectorised study", "many_at_once", 6 * 10**7), ("a function", "many", 2 * 10**7)):
        costs = list(map(min, *([nanoseconds(study, values, n) for n in counts] for _ in range(3))))
        figures = " / ".join(f"{cost:.0f}" for cost in costs)
        yield (
            f"{values:,} values of {name}, in {' / '.join(map(str, counts))} outputs",
            f"{figures} ns of the driver's CPU a value, at the best of three: **{max(costs) / min(costs):.1f}×**",
        )
    runs = [run("many", {"outputs": n, "a": [0, 8192]}, 16) for n in (120, 135)]
    yield (
        "8,192 cells of 16 replications, with 120 / 135 outputs",
        (f"{' / '.join(f'{1000 * one.wall / 8192:.2f}' for one in runs)} ms a cell; {amplification(runs[-1])}"),
    )


def reading(*selection):
    texts = ("status out.zarr", "show out.zarr", "verify out.zarr", "export out.zarr out.parquet", *selection)
    return [min(command(text) for _ in range(2)) for text in texts]


def compared(first, second):
    """Of a run and the seconds of the commands that read it."""
    (one, ours), (other, theirs) = first, second
    ratios = {"time": one.wall / other.wall, "bytes": one.kept / other.kept, "files": one.files / other.files}
    ratios["the slowest command that reads"] = max(a / b for a, b in zip(ours, theirs, strict=True))
    return ", ".join(f"{name} **{ratio:.1f}×**" for name, ratio in ratios.items())


def caps():
    precision = {"of": "estimate", "mcse": 0.02}
    pair = [(run("normal", {"sd": [0.5, 1, 1.5]}, cap, precision=precision), reading()) for cap in (10**9, 10**4)]
    yield "`precision` with a cap of 10⁹, against 10⁴", compared(*pair)
    totals = [total for _, finished, total in pair[0][0].moments if finished > 1000]
    yield (
        "The total that its progress shows, against the true one",
        f"{min(totals) / totals[-1]:.2f} to {max(totals) / totals[-1]:.2f}×",
    )
    precision = {"of": "estimate", "mcse": 0.01, "at_least": 1000}
    grids = [0.01 + i * 1e-6 for i in range(99)] + [20], [20]
    pair = [(run("normals", {"sd": spreads}, 10**9, precision=precision), reading()) for spreads in grids]
    yield "One cell of 4·10⁶ replications among 99 of 1,000, against that cell alone", compared(*pair)


def sparse_grids():
    one_cell = "show out.zarr --measure all --truth a --sel a=7"
    listed = run("normal", {"a": [0, 1000]}, 100), reading(one_cell)
    for name, grid, where in (
        ("10⁶", {"a": [0, 1000], "b": [0, 1000]}, "a == b"),
        ("10⁸, by two clauses", dict.fromkeys("abcd", (0, 100)), "a == b and c == 10 * d"),
        ("10⁸, by one sum", {"a": [0, 10_000], "b": [0, 10_000]}, "a + b == 999"),
    ):
        yield (
            f"1,000 cells of {name}, against one axis",
            compared((run("normal", grid, 100, where=where), reading(one_cell)), listed),
        )


def stops():
    import mcengine as mc

    late = [
        run(study, grid, replications, options={"max_time": 8}).wall - 8
        for study, grid, replications in (
            ("many", {"outputs": 135, "a": [0, 8192]}, 1000),
            ("normal", {"a": [0, 1_000_000]}, 10),
            ("many_at_once", {"outputs": 1}, 2 * 10**9),
            ("many", {"outputs": 1, "seconds": 0.05, "a": [0, 10]}, 1000),
        )
    ]
    yield (
        "`max_time` with 135 outputs / 10⁶ cells / 2·10⁹ replications",
        f"late by {' / '.join(f'{s:.1f}' for s in late[:3])} s",
    )
    counts = (mc.open("out.zarr").status == 1).sum("replication").values
    yield "Ten cells, stopped by `max_time`", f"{counts.min()} to {counts.max()} replications in each"


def copies():
    import mcengine as mc

    shutil.rmtree("out.zarr", ignore_errors=True)
    thread = threading.Thread(target=run, args=("many", {"outputs": 200, "seconds": 0.0005, "a": [0, 50]}, 2000))
    thread.start()
    outcomes = []
    while thread.is_alive():
        shutil.rmtree("copy.zarr", ignore_errors=True)
        if not Path("out.zarr").exists():
            continue
        with contextlib.suppress(shutil.Error):  # files go meanwhile
            shutil.copytree(
                "out.zarr", "copy.zarr", copy_function=lambda *paths: (time.sleep(0.002), shutil.copy(*paths))
            )
        if mc.verify("copy.zarr"):
            outcomes.append("found out")
        else:
            ds = mc.open("copy.zarr").load()
            holes = sum(int((ds[name].isnull() & (ds.status == 1)).sum()) for name in ds)
            outcomes.append("wrong" if holes else "true")
    yield (
        "Slow copies of a running store",
        ", ".join(f"{outcomes.count(one)} {one}" for one in ("true", "found out", "wrong")),
    )


def object_store():
    from object_stores import serving

    with serving() as proxy:
        os.environ.update(proxy.environment)
        proxy.latency, count = 0.1, 600 * CORES
        found = run("many", {"outputs": 60, "seconds": 0.1}, count, "s3://bucket/slow.zarr")
        moments = [moment for moment, finished, _ in found.moments if 0 < finished < count]
        yield (
            "S3 at 100 ms a request, 60 outputs, a minute of work",
            (
                f"workers **{60 / (moments[-1] - moments[0]):.0%}** busy between the first result and the last, "
                f"{60 / found.wall:.0%} from start to end; {len(proxy.requests):,} requests"
            ),
        )
        proxy.latency, began = 0, time.monotonic()
        proxy.fault = lambda *_: "503" if 10 < time.monotonic() - began < 130 else None
        found = run("many", {"outputs": 2, "seconds": 0.1}, 1400 * CORES, "s3://bucket/outage.zarr")
        yield "S3 answers 503 for two minutes, during 140 s of work", f"the run ends after {found.wall:.0f} s"


if __name__ == "__main__":
    shapes = slow_replications, grown_pilot, outputs, caps, sparse_grids, stops, copies, object_store
    pattern = " ".join(sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("studies.py").write_text(STUDIES)
        print_table(
            ["Shape", "Cost"], (row for shape in shapes if re.search(pattern, shape.__name__) for row in shape())
        )
