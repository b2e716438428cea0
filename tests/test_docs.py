"""Each page's examples run, in order, in a folder of their own."""

import inspect
import operator
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sweeps import ROOT

import mcengine as mc
from mcengine.executors.options import Options

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh|\w+(?= file=))(?: file=(\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


WITH_EXAMPLES = [
    pytest.param(page, id=page.name, marks=[] if page.name == "README.md" else pytest.mark.slow)
    for page in PAGES
    if BLOCK.search(page.read_text())
]


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_run(page, tmp_path):
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")
    steps = ["import pathlib, subprocess"]
    for language, file, text in BLOCK.findall(page.read_text()):
        if file:
            steps.append(f"pathlib.Path({file!r}).write_text({text!r})")
        else:
            steps.append(text if language == "python" else f"subprocess.run(['bash', '-ec', {text!r}], check=True)")
    (tmp_path / "page.py").write_text("\n".join(steps))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "MPLBACKEND": "agg"}
    result = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_api_page_has_every_public_name_and_the_true_arguments():
    page = (ROOT / "docs/api.md").read_text()
    for module in (mc, mc.npi, mc.designs, mc.plots):
        assert [name for name in module.__all__ if not re.search(rf"[`.]{name}\b", page)] == []
    for name, arguments in re.findall(r"`mc\.([\w.]+)\((.*?)\)`", page):
        signature = inspect.signature(operator.attrgetter(name)(mc))
        bare = [one.replace(default=one.empty, annotation=one.empty) for one in signature.parameters.values()]
        arguments = arguments.replace("**options", ", ".join(Options.model_fields))
        assert f"({arguments})" == str(inspect.Signature(bare)), name
