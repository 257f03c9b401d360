"""A control plane that starts out with no Spark operator at all."""

import pytest

from testbed.launchers import APACHE_CRDS
from testbed.servers import ControlPlane, Operator
from tests.fixtures import spark, stack, team  # noqa: F401


@pytest.fixture(scope="package")
def plane(tmp_path_factory, request):
    return ControlPlane(tmp_path_factory.mktemp("plane"), request.getfixturevalue("stack"), crds=None)


@pytest.fixture(scope="package", autouse=True)
def operator(plane, request):
    request.getfixturevalue("spark")
    operator = Operator(plane, eventLogs={"locations": [f"file://{plane.folder}/event-logs/{{namespace}}"]})
    request.getfixturevalue("stack").callback(operator.kill)
    return operator


@pytest.fixture(scope="module")
def apache_crd(plane, operator):
    plane.kubectl("create", "-f", APACHE_CRDS)
    plane.wait_for_crds()
    operator.kill()  # It would notice the CRD by itself, but only after half a minute.
    operator.start()
    yield
    plane.kubectl("delete", "-f", APACHE_CRDS)
