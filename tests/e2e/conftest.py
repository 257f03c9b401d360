import json
import os

import pytest

from testbed import ROOT
from tests.e2e.cluster import NAMESPACE, kubectl


@pytest.fixture(scope="package")
def values():
    """Installs the chart, and gives the values in force."""
    release = ["sparktune", "-n", "sparktune"]
    flags = [
        "--create-namespace",
        "--wait",
        "--set",
        "webhook.enabled=true",
        "--values",
        os.environ.get("E2E_VALUES", os.devnull),
    ]
    print(kubectl.run("helm", "upgrade", "--install", *release, ROOT / "charts/sparktune", *flags).stdout)
    return json.loads(kubectl.run("helm", "get", "values", *release, "--all", "-o", "json").stdout)


@pytest.fixture
def create(values):
    made = []

    def create(manifest):
        kubectl("create", "-n", NAMESPACE, "-f", "-", given=json.dumps(manifest))
        made.append(manifest)

    yield create
    for manifest in reversed(made):
        kubectl("delete", "-n", NAMESPACE, "-f", "-", given=json.dumps(manifest))
