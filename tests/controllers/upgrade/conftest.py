"""A control plane that starts out with the first release installed."""

import os
import subprocess
import sys

import pytest

from testbed import ROOT
from testbed.servers import ControlPlane, Operator
from tests.fixtures import spark, stack  # noqa: F401

RELEASED_COMMIT = "3409e9c"
# Both releases have the same package names, so the process itself says which files it has loaded.
ENTRY_POINT = """
import sparktune, sparktune_rl
from sparktune.cli.main import app
print(sparktune.__file__, sparktune_rl.__file__, flush=True)
app()
"""


@pytest.fixture(scope="package")
def released_tree(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        reason = f"cannot unpack commit {RELEASED_COMMIT}; try `git fetch --unshallow`: {archive.stderr.decode()}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    tree = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x", "-C", tree], input=archive.stdout, check=True)
    return tree


@pytest.fixture(scope="package")
def plane(released_tree, tmp_path_factory, request):
    chart = released_tree / "charts/sparktune"
    return ControlPlane(tmp_path_factory.mktemp("plane"), request.getfixturevalue("stack"), chart)


@pytest.fixture(scope="package")
def start_operator(plane, request):
    """Starts the operator of a source tree, with the config of the chart that is installed."""

    def start(tree):
        python = "env", f"PYTHONPATH={tree}/operator:{tree}/rl", sys.executable, "-P"
        operator = Operator(plane, command=(*python, "-c", ENTRY_POINT))
        request.getfixturevalue("stack").callback(operator.kill)
        assert f"{tree}/operator/sparktune/__init__.py {tree}/rl/sparktune_rl/__init__.py" in operator.log.read_text()
        return operator

    return start
