"""The design that the manual adds from outside the package."""

import json
import re

import pytest
from sweeps import ROOT, cli

import mcengine as mc


@pytest.fixture
def folder(tmp_path):
    for name, text in re.findall(r"file=(\S+)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL):
        (tmp_path / name).write_text(text)
    return tmp_path


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.slow
def test_its_sweep_grows_and_has_the_closed_form_variance(folder):
    cli("run", "kuk.toml", cwd=folder)
    edit(folder / "kuk.toml", "2000", "4000")
    cli("run", "kuk.toml", cwd=folder)
    cell = mc.open(folder / "results/kuk.zarr").sel(red_with=0.8)
    variance = 0.38 * 0.62 / 0.6**2
    assert float(cell.variance) == pytest.approx(variance)
    assert float(cell.estimate.mean()) == pytest.approx(0.3, abs=4 * (variance / 500 / 4000) ** 0.5)


def test_a_store_refuses_a_change_to_its_code(folder):
    mc.run(folder / "kuk.toml", folder / "results/kuk.zarr")
    edit(folder / "kuk.py", "return self.red_without,", "return self.red_without / 2,")
    assert "chances_of_yes" in cli("run", "kuk.toml", cwd=folder, expect=2).stderr


def test_with_mirrored_decks_it_is_as_reproducible_as_warners(folder):
    cases = [{"design": "kuk", "red_with": 0.8, "red_without": 0.2}, {"design": "warner", "p": 0.8}]
    grid = {"prevalence": 0.3, "n": 50, "epsilon": 0.1, "n_o": 10, "representative": "exact"}
    study = f"{folder}/kuk.py:reproducibility"
    kuk, warner = (
        float(
            mc.run(mc.Experiment(study, grid | case, replications=1, seed=1), folder / case["design"]).rp_lower.mean()
        )
        for case in cases
    )
    assert 0 < kuk == pytest.approx(warner)


ESTIMATE = ("estimate", "answers.csv", "--response", "red", "--set", "red_with=0.8,red_without=0.2", "--design")


def test_the_command_line_estimates_with_it(folder):
    (folder / "answers.csv").write_text("red\n" + "1\n" * 38 + "0\n" * 62)
    found = json.loads(cli(*ESTIMATE, "kuk.py:Kuk", "--json", cwd=folder).stdout)
    assert found["estimates"]["moment"]["estimate"] == pytest.approx(0.3)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "message"), [("kuk", "Did you mean 'Kuk'"), ("estimation", "not a subclass")])
def test_the_command_line_refuses_a_name_that_is_no_design(folder, name, message):
    assert message in cli(*ESTIMATE, f"kuk.py:{name}", cwd=folder, expect=2).stderr
