"""Against a real Prometheus."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from sparktune.api.trial import NodeLoad, PodRecord
from sparktune.runners.prometheus import CpuShares, LoadUnknown, Prometheus
from tests.support import free_port
from tests.support.servers import serve, start_prometheus

END = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=1)


def history():
    """Ten minutes of two two-core nodes, labelled in the two usual ways, and of a pod that used one core."""
    rates = {
        **{f'node_cpu_seconds_total{{cpu="{cpu}",mode="idle",instance="10.0.0.1:9100"}}': 0.2 for cpu in range(2)},
        **{f'node_cpu_seconds_total{{cpu="{cpu}",mode="idle",instance="x:9100",node="two"}}': 0.9 for cpu in range(2)},
        'container_cpu_usage_seconds_total{namespace="team",pod="run.1",container="spark"}': 1,
        'container_cpu_usage_seconds_total{namespace="team",pod="run.1",container=""}': 1,
        'container_cpu_usage_seconds_total{namespace="team",pod="run-1",container="spark"}': 1,
    }
    start = int(END.timestamp()) - 600
    lines = [
        f"{series} {rate * second} {(start + second) * 1000}"
        for series, rate in rates.items()
        for second in range(0, 601, 15)
    ]
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with ExitStack() as stack:
        yield start_prometheus(tmp_path_factory.mktemp("prometheus"), stack, history())


def test_load_is_per_core_across_nodes(url):
    assert Prometheus(url).load() == NodeLoad(mean=[1, 0.5, 0.25], max=[1.5, 0.75, 0.375])
    assert Prometheus(url, selector='instance="a"').load().max == [0.5, 0.25, 0.125]


@pytest.mark.parametrize(
    ("place", "seconds", "shares"),
    [
        ({"name": "run.1", "host_ip": "10.0.0.1"}, 600, CpuShares(0.8, 0.3)),
        ({"name": "run.1", "host_ip": "10.0.0.1"}, 120, CpuShares(0.8, None)),
        ({"name": "unscraped", "node": "two"}, 600, CpuShares(0.1, None)),
    ],
)
def test_cpu_is_that_of_the_trials_own_nodes_less_its_own_use(url, place, seconds, shares):
    pod = PodRecord(created_at=END, **place)
    assert Prometheus(url).cpu_during("team", [pod], END - timedelta(seconds=seconds), END) == shares


def test_missing_load_is_unknown_and_not_zero(url):
    proxy = serve(lambda path: "<html>Sign in</html>")
    cases = [
        (Prometheus(None), "PrometheusNotConfigured"),
        (Prometheus(url, selector='cluster="other"'), "NoNodeMetrics"),
        (Prometheus(url, selector="not promql"), "PrometheusUnavailable"),
        (Prometheus(f"http://127.0.0.1:{free_port()}"), "PrometheusUnavailable"),
        (Prometheus(f"http://127.0.0.1:{proxy.server_port}"), "PrometheusUnavailable"),
    ]
    for prometheus, reason in cases:
        with pytest.raises(LoadUnknown) as caught:
            prometheus.load()
        assert caught.value.reason == reason
    proxy.shutdown()
