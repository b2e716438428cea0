import importlib.metadata
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from sweeps import COMMAND, cli, contents, write_experiment

import mcengine as mc
from mcengine.analysis.plots import curves
from mcengine.analysis.tables import rounded

STORE = "results/experiment.zarr"


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("starter")
    cli("init", cwd=folder)
    assert "0/400 replications" in cli("run", "experiment.toml", cwd=folder).stderr
    return folder


def test_running_again_computes_nothing_and_changes_nothing(starter):
    before = contents(starter)
    assert "Nothing to compute" in cli("run", "experiment.toml", cwd=starter).stdout
    assert json.loads(cli("resume", STORE, "--json", cwd=starter).stdout)["computed"] == 0
    assert "exists already" in cli("init", cwd=starter, expect=2).stderr
    assert contents(starter) == before


def test_status(starter):
    assert "400 done (100%), 0 pending, 0 failed" in cli("status", STORE, cwd=starter).stdout
    assert json.loads(cli("status", STORE, "--json", cwd=starter).stdout)["sizes"]["epsilon"] == 21


def test_show_against_numpy(starter):
    rp = mc.open(starter / STORE).rp.sel(technique="EH", n=300, epsilon=0.15).values
    mean, mcse = rp.mean(), rp.std(ddof=1) / 10
    choice = ["--var", "rp", "--sel", "epsilon=0.15,0.3"]
    entries = json.loads(cli("show", STORE, *choice, "--json", cwd=starter).stdout)
    (entry,) = (e for e in entries if e["at"] == {"n": 300, "technique": "EH", "epsilon": 0.15})
    assert (entry["value"], entry["mcse"], entry["used"]) == pytest.approx((mean, mcse, 100))
    lines = cli("show", STORE, *choice, "--rows", "epsilon", "--columns", "technique", cwd=starter).stdout.splitlines()
    assert lines[1].split() == ["technique", "GM", "EH"]
    assert lines[4].split()[0] == "300"
    assert lines[4].endswith(rounded(mean, mcse))


@pytest.mark.parametrize(
    ("value", "mcse", "text"),
    [
        (0.74964, 0.00137, "0.7496 ± 0.0014"),
        (0.74964, 0.0051, "0.750 ± 0.005"),
        (-0.0001, 0.5, "0.0 ± 0.5"),
        (123456, 789, "123500 ± 800"),
        (1.23456e-12, 2e-15, "1.2346e-12 ± 2.0e-15"),
        (1, 0, "1"),
        (np.nan, np.nan, "–"),
    ],
)
def test_rounding_follows_the_error(value, mcse, text):
    assert rounded(value, mcse) == text


def test_plot_draws_the_means_and_the_band(starter):
    cli("plot", STORE, cwd=starter)
    assert (starter / "results/experiment.png").read_bytes().startswith(b"\x89PNG")
    ds = mc.open(starter / STORE)
    panels = curves(ds).axes
    assert [panel.get_title() for panel in panels] == ["n = 100", "n = 300"]
    at = ds.sel(n=300, technique="EH", epsilon=0.1).mean("replication")
    assert panels[1].lines[1].get_ydata()[2] == pytest.approx(float(at.rp))
    corners = panels[1].collections[1].get_paths()[0].vertices
    assert sorted(corners[corners[:, 0] == 0.1, 1]) == pytest.approx([float(at.rp_lower), float(at.rp_upper)])


def test_plot_of_a_function_keeps_labels_as_text(tmp_path):
    file = write_experiment(
        tmp_path, "def study(rng, n, unit): return rng.random()", "n = [1, 2]\nunit = ['$a^^$', '_b']"
    )
    cli("run", file, cwd=tmp_path)
    cli("plot", "results/sweep.zarr", "-o", "new/picture.svg", cwd=tmp_path)
    picture = (tmp_path / "new/picture.svg").read_text()
    assert "$a^^$" in picture
    assert "_b" in picture


def test_dry_run_counts_what_is_left_and_writes_nothing(starter):
    (starter / "more.toml").write_text((starter / "experiment.toml").read_text().replace("= 100\n", "= 150\n"))
    before = contents(starter)
    found = json.loads(cli("run", "more.toml", "--store", STORE, "--dry-run", "--json", cwd=starter).stdout)
    assert (found["cells"], found["replications"], found["bytes"]) == (4, 200, 600 * (1 + 8 * (1 + 3 * 21)))
    assert found["seconds"] > 0
    assert "600 to compute" in cli("run", "more.toml", "--dry-run", cwd=starter).stdout
    assert contents(starter) == before


@pytest.mark.slow
def test_a_terminal_gets_a_bar_with_the_time_left(tmp_path):
    file = write_experiment(tmp_path, "import time\ndef study(rng): return time.sleep(0.02) or 1", replications=300)
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "run", file], cwd=tmp_path, stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = os.read(ours, 1 << 16).decode(errors="ignore")
    os.close(ours)
    assert "━" in shown
    assert " left" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nothing.toml"], "Cannot read nothing.toml"),
        (["run", "experiment.toml", "--store", "."], "not an mcengine store"),
        (["run", "experiment.toml", "--store", "experiment.toml"], "not an mcengine store"),
        (["run", "experiment.toml", "--store", "experiment.toml/a"], "Cannot create"),
        (["run", "experiment.toml", "--workers", "0"], "--workers 0 is not valid"),
        (["status", "nothing"], "no store at nothing"),
        (["show", STORE, "--var", "rp_lowr"], "Did you mean 'rp_lower'"),
        (["show", STORE, "--sel", "n=200"], "Choose from: 100, 300"),
        (["show", STORE, "--sel", "n"], "NAME=VALUE"),
        (["show", STORE, "--rows", "method"], "not an axis"),
        (["plot", STORE, "-o", "a.doc"], ".png"),
    ],
)
def test_bad_arguments_exit_with_2_and_change_nothing(starter, arguments, message):
    before = contents(starter)
    errors = cli(*arguments, cwd=starter, expect=2).stderr
    assert message in errors
    assert "Traceback" not in errors
    assert contents(starter) == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mu_x = 4.0", "mu_x = 4,0", "not valid TOML.*line 13"),
        ("replications", "replicatons", "Did you mean 'replications'"),
        ("seed = 1\n\n[grid]", "[grid]\nseed = 1", "'seed' is missing. Move it"),
        ("seed = 1", "seed = 2", "seed is 1 in the store, and 2 here"),
    ],
)
def test_bad_files(starter, tmp_path, old, new, message):
    (tmp_path / "bad.toml").write_text((starter / "experiment.toml").read_text().replace(old, new))
    with pytest.raises(mc.InputError, match=message):
        mc.run(tmp_path / "bad.toml", starter / STORE)


def test_a_file_saved_on_windows_is_the_same_experiment(starter, tmp_path):
    (tmp_path / "w.toml").write_text((starter / "experiment.toml").read_text(), encoding="utf-8-sig", newline="\r\n")
    assert "Nothing to compute" in cli("run", tmp_path / "w.toml", "--store", starter / STORE).stdout


def test_the_version_and_whole_summaries_of_the_commands():
    assert cli("--version").stdout == f"mcengine {importlib.metadata.version('mcengine')}\n"
    assert not [line for line in cli("--help").stdout.splitlines()[1:] if line.endswith("...")]
