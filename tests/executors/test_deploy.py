"""No Docker engine or Kubernetes runs here. The files are validated, and their commands run as plain processes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml
from clusters import BIN, assert_closed_to_strangers, free_port, listening, needs
from sweeps import ROOT, assert_same, wait_until

import mcengine as mc

DEPLOY = ROOT / "deploy"
MANIFESTS = sorted((DEPLOY / "kubernetes").glob("*.yaml"))
OBJECTS = [found for path in MANIFESTS for found in yaml.safe_load_all(path.read_text())]
PODS = {o["spec"]["template"]["metadata"]["labels"]["part"]: o for o in OBJECTS if "template" in o["spec"]}
DOCKERFILE = [line.split(None, 1) for line in (DEPLOY / "Dockerfile").read_text().splitlines() if line[:1].isupper()]


def test_selectors_match_their_pods():
    def selected(labels):
        return {
            part
            for part, pod in PODS.items()
            if labels.items() <= pod["spec"]["template"]["metadata"]["labels"].items()
        }

    by_kind = {found["kind"]: found for found in OBJECTS}
    for part in ("scheduler", "worker"):
        assert selected(PODS[part]["spec"]["selector"]["matchLabels"]) == {part}
    assert selected(by_kind["Service"]["spec"]["selector"]) == {"scheduler"}
    assert selected(by_kind["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]) == set(PODS)
    assert f"tls://{by_kind['Service']['metadata']['name']}:8786" in commands("kubernetes")["worker"]


@pytest.mark.slow
def test_files_are_valid():
    needs("docker-compose")
    subprocess.run([BIN / "kubernetes-validate", "--strict", *MANIFESTS], check=True)
    subprocess.run(
        ["docker-compose", "-f", DEPLOY / "compose.yaml", "config", "-q"],
        check=True,
        env=os.environ | {"OWNER": "1000"},
    )


def commands(platform):
    if platform == "compose":
        return {
            name: service["command"]
            for name, service in yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].items()
        }
    return {part: pod["spec"]["template"]["spec"]["containers"][0]["command"] for part, pod in PODS.items()}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The Dockerfile's copies and its install, in a virtual environment."""
    root = tmp_path_factory.mktemp("image")
    (root / "src").mkdir()
    subprocess.run([sys.executable, "-m", "venv", root / "env"], check=True)
    for instruction, text in DOCKERFILE:
        words = shlex.split(text.replace("/src", f"{root}/src"))
        for source in words[:-1] if instruction == "COPY" else ():
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, words[-1])
        if instruction == "RUN" and words[0] == "pip":
            subprocess.run(
                [root / "env/bin/pip", *(w for w in words[1:] if w != "--no-cache-dir"), "--quiet"],
                check=True,
            )
        if instruction == "CMD":
            program, *arguments = json.loads(text)
            subprocess.run([root / "env/bin" / program, *arguments], check=True)
    return root


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("platform", ["compose", "kubernetes"])
def test_commands_give_the_local_values(image, processes, tmp_path, platform):
    subprocess.run([DEPLOY / "make-keys.sh", tmp_path / "keys"], check=True)
    places = {
        r"0\.0\.0\.0|(?<=//)[\w-]*scheduler": "127.0.0.1",
        "^eth0$": "lo",
        "8786": str(free_port()),
        "^/tmp": str(image),
        r"^/(keys|results)": rf"{tmp_path}/\1",
        "^/experiments": f"{ROOT}/experiments",
    }

    def here(word):
        for pattern, place in places.items():
            word = re.sub(pattern, place, word)
        return word

    settings = dict(text.split("=", 1) for instruction, text in DOCKERFILE if instruction == "ENV")
    environment = {name: here(value) for name, value in settings.items()} | {"PATH": f"{image}/env/bin"}
    started = {
        part: processes.start(*map(here, commands(platform)[part]), **environment) for part in ("scheduler", "worker")
    }
    wait_until(lambda: "Registered to" in started["worker"].log())
    for address in listening(started["scheduler"]) + listening(started["worker"]):
        assert_closed_to_strangers(address)
    driver = processes.start(*map(here, commands(platform)["driver"]), **environment)
    assert driver.wait(180) == 0, driver.log()
    local = mc.run(ROOT / "experiments/compare_techniques.toml", tmp_path / "local")
    assert_same(mc.open(tmp_path / "results/compare_techniques.zarr"), local)
