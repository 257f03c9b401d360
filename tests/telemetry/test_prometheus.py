"""Against a real Prometheus."""

import json
import subprocess
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import pytest

from sparktune.api.metrics import MemoryFigures
from sparktune.api.trial import NodeLoad, PodRecord, TrialStatus
from sparktune.controllers.config import Config
from sparktune.controllers.pools import Pools
from sparktune.controllers.run_telemetry import RunTelemetry
from sparktune.kube.calls import Pending
from sparktune.spark.application import Application
from sparktune.telemetry.prometheus import CpuShares, Prometheus, PrometheusConfig
from sparktune.telemetry.promql import Endpoint, NoAnswer, PromQL
from testbed import free_port
from testbed.servers import Process, serve, start_prometheus
from tests.search.test_auto import CALM

END = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=1)
WORKING_SETS = {("run.1", "spark"): 900, ("run.1", ""): 5000, ("run-1", "spark"): 1500}


def prometheus_at(url, **rest):
    return Prometheus(PrometheusConfig(url=url, **rest))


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
    for (pod, container), mib in WORKING_SETS.items():
        series = f'container_memory_working_set_bytes{{namespace="team",pod="{pod}",container="{container}"}}'
        for second in range(0, 601, 15):
            lines.append(f"{series} {(mib if second == 300 else 100) * 2**20} {(start + second) * 1000}")
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with ExitStack() as stack:
        yield start_prometheus(tmp_path_factory.mktemp("prometheus"), stack, history())


def test_load_is_per_core_across_nodes(url):
    assert prometheus_at(url).load() == NodeLoad(mean=[1, 0.5, 0.25], max=[1.5, 0.75, 0.375])
    assert prometheus_at(url, selector='instance="a"').load().max == [0.5, 0.25, 0.125]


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
    assert prometheus_at(url).cpu_during("team", [pod], END - timedelta(seconds=seconds), END) == shares


@pytest.mark.parametrize(
    ("names", "seconds", "mib"),
    [
        (["run.1"], 600, 900),
        (["run.1", "run-1"], 600, 1500),
        (["run.1"], 240, 100),
        (["run.1"], 60, None),
        (["unscraped"], 600, None),
        ([], 600, None),
    ],
)
def test_a_working_set_is_the_peak_of_the_runs_own_containers_if_scraped_often_enough(url, names, seconds, mib):
    pods = [PodRecord(name=name, created_at=END) for name in names]
    assert prometheus_at(url).working_set_mib("team", pods, END - timedelta(seconds=seconds), END) == mib


def test_a_finished_run_gets_its_working_sets_and_does_without_them_if_prometheus_is_away(url):
    driver = PodRecord(name="run.1", created_at=END, started_at=END - timedelta(seconds=600), ended_at=END)
    metrics = CALM.model_copy(update={"memory": MemoryFigures(well_sampled=True)})
    status = TrialStatus(driver=driver, executors=[PodRecord(name="run-1", created_at=END)], metrics=metrics)

    def working_sets(address):
        services = SimpleNamespace(config=Config(), prometheus=prometheus_at(address), pools=Pools())
        telemetry = RunTelemetry(services, "team", (answered := threading.Event()).set)
        with suppress(Pending):
            telemetry.with_event_log(status.ended(None), Application(), None)
        assert not address or answered.wait(60)
        memory = telemetry.with_event_log(status.ended(None), Application(), None).metrics.memory
        return memory.driver_working_set_mib, memory.executor_working_set_mib

    assert working_sets(url) == (900, 1500)
    assert working_sets("") == (None, None)


def test_missing_load_is_unknown_and_not_zero(url):
    proxy = serve(lambda path: "<html>Sign in</html>")
    cases = [
        (prometheus_at(""), "PrometheusNotConfigured"),
        (prometheus_at(url, selector='cluster="other"'), "NoNodeMetrics"),
        (prometheus_at(url, selector="not promql"), "PrometheusUnavailable"),
        (prometheus_at(f"http://127.0.0.1:{free_port()}"), "PrometheusUnavailable"),
        (prometheus_at(f"http://127.0.0.1:{proxy.server_port}"), "PrometheusUnavailable"),
    ]
    for prometheus, reason in cases:
        with pytest.raises(NoAnswer) as caught:
            prometheus.load()
        assert caught.value.reason == reason
    proxy.shutdown()


def test_behind_a_path_a_private_ca_and_a_password(tmp_path):
    """Prometheus itself checks these."""
    key, certificate, address = tmp_path / "tls.key", tmp_path / "ca.crt", f"127.0.0.1:{free_port()}"
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=x",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    users = {"reader": "$2b$04$EenKGDhZWGUtdUW4eWCxUeoGBHLwbXG/AK7n2IGSxFp8TE5SuKzjq"}
    web = {"tls_server_config": {"cert_file": str(certificate), "key_file": str(key)}, "basic_auth_users": users}
    (tmp_path / "web.json").write_text(json.dumps(web))
    (tmp_path / "empty.yml").touch()
    (tmp_path / "username").write_text("reader")
    (tmp_path / "password").write_text("wrong\n")
    flags = [f"--config.file={tmp_path}/empty.yml", f"--web.config.file={tmp_path}/web.json", "--web.route-prefix=/a/b"]
    flags += [f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]
    url, server = f"https://{address}/a/b", Process(tmp_path / "log", "prometheus", *flags)
    try:
        server.wait_for(f"{url}/-/ready", auth=("reader", "open sesame"))
        with pytest.raises(NoAnswer, match="not trusted"):
            PromQL(Endpoint(url=url)).query("vector(1)")
        client = PromQL(Endpoint(url=url, ca_file=certificate, credentials_folder=tmp_path))
        with pytest.raises(NoAnswer, match="401"):
            client.query("vector(1)")
        (tmp_path / "password").write_text("open sesame\n")
        assert client.query("vector(1)") == [({}, 1)]
    finally:
        server.kill()


def test_a_token_is_read_anew_and_a_tenant_is_named(url, tmp_path):
    """Prometheus knows neither, so a gateway in front of it does."""

    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            known = (self.headers["Authorization"], self.headers["X-Scope-OrgID"]) == ("Bearer new", "team")
            self.send_response(200 if known else 403)
            self.end_headers()
            self.wfile.write(httpx.get(f"{url}{self.path}?{form.decode()}").content)

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, daemon=True).start()
        prometheus = prometheus_at(
            f"http://127.0.0.1:{gateway.server_port}", credentials_folder=tmp_path, tenant="team"
        )
        for token, message in ((None, "cannot be used"), ("old", "403")):
            if token:
                (tmp_path / "token").write_text(token)
            with pytest.raises(NoAnswer, match=message):
                prometheus.load()
        (tmp_path / "token").write_text("new\n")
        assert prometheus.load().max == [1.5, 0.75, 0.375]
        gateway.shutdown()
