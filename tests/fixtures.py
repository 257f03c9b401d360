"""Shared fixtures and marks. Each package of tests that imports `plane` gets a control plane of its own."""

from contextlib import ExitStack

import pytest

from testbed import KUBEFLOW
from testbed.namespace import Namespace
from testbed.scripted_spark import ScriptedSpark
from testbed.servers import ControlPlane

needs_kubeflow_files = pytest.mark.skipif(not KUBEFLOW, reason="KUBEFLOW_DIR is not set")


@pytest.fixture(scope="package")
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="package")
def plane(tmp_path_factory, stack):
    return ControlPlane(tmp_path_factory.mktemp("plane"), stack)


@pytest.fixture(scope="package")
def spark(plane, stack):
    return ScriptedSpark(plane, stack)


@pytest.fixture
def team(plane, spark):
    namespace = Namespace(plane, spark)
    yield namespace
    namespace.kubectl("delete", "sparktuningjobs,sparktuningpolicies", "--all", "--wait=false")
    assert not spark.errors
