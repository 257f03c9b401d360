import pytest

from tests.support.fixtures import plane, spark, stack, team  # noqa: F401
from tests.support.servers import Operator, start_prometheus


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
