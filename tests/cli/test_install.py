"""The plain install has neither torch nor scipy. These tests hide both from the real command."""

import subprocess
import sys
import tomllib

import pytest

from testbed import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
LEARNING = [requirement.partition(">")[0] for requirement in EXTRAS["learn"]]
HIDE = f"import sys; sys.modules.update(dict.fromkeys({[*LEARNING, 'pyspark']}))\n"
LEARNERS = {"tune"}


def plain(*arguments, code="from sparktune.cli.main import app; app()"):
    command = [sys.executable, "-c", HIDE + code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT)


def test_every_command_that_does_not_learn_can_be_imported():
    modules = {path.stem for path in (ROOT / "operator/sparktune/cli").glob("[a-z]*.py")} - LEARNERS
    done = plain(code="\n".join(f"import sparktune.cli.{module}" for module in modules))
    assert {"torch", "scipy"} <= set(LEARNING) and not done.returncode, done.stderr


@pytest.mark.parametrize("arguments", [["analyze", "examples/event-logs"], ["plan", "manifests/pagerank.yaml"]])
def test_a_command_that_does_not_learn_runs(arguments):
    done = plain(*arguments)
    assert not done.returncode and "spark." in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["tune", "manifests/local/pagerank.yaml"], "local"),
        (["model", "train", "x.csv"], "learn"),
        (["operator"], "learn"),
    ],
)
def test_one_that_learns_names_the_extra(arguments, extra):
    done = plain(*arguments)
    assert done.returncode == 1 and f"pip install '.[{extra}]'" in done.stderr and "Traceback" not in done.stderr
