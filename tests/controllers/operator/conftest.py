import pytest

from testbed.servers import Operator, start_prometheus
from tests.fixtures import plane, spark, stack, team  # noqa: F401


@pytest.fixture(scope="package")
def operator(request, tmp_path_factory):
    control_plane, _, servers = map(request.getfixturevalue, ("plane", "spark", "stack"))
    url = start_prometheus(tmp_path_factory.mktemp("prometheus"), servers)
    logs = {
        "locations": [f"file://{control_plane.folder}/{path}" for path in ("event-logs/{namespace}", "shared-logs")]
    }
    operator = Operator(control_plane, prometheus={"url": url}, eventLogs=logs, pendingTimeout="8s")
    servers.callback(operator.kill)
    return operator
