"""`watch`, `report` and `doctor`, against a real API server."""

import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from testbed import SPARKTUNE, eventually
from testbed.scripted_spark import Script
from testbed.servers import Kubectl, serve
from tests.controllers.operator.test_tuning import fewer_partitions_help

pytestmark = pytest.mark.usefixtures("operator")


def test_watch_follows_a_job_to_its_end_and_report_shows_it(team, tmp_path):
    launched = team.tune(lambda app: fewer_partitions_help(app) if len(launched) != 1 else Script(state=None))
    eventually(lambda: len(launched) == 2, "the first step")
    command, pipes = ["kubectl", "sparktune", "watch", "nightly", "-n", team.name], subprocess.PIPE
    with subprocess.Popen(command, env=team.plane.kubectl.env, stdout=pipes, stderr=pipes, text=True) as watching:
        assert any("Baseline" in line and "Succeeded" in line for line in watching.stderr)
        team.spark.play(launched[1], Script(50))
        verdict, rows = watching.stdout.read(), watching.stderr.read()
    assert watching.returncode == 0 and "Improved: The duration is" in verdict and "50.0s, 2.00x" in verdict
    assert rows.count("Succeeded") == len(team.trials()) - 1
    team.plane.kubectl.run(SPARKTUNE, "report", "nightly", "-n", team.name, "-o", tmp_path / "r.html")
    assert "95% interval" in (tmp_path / "r.html").read_text()


def available(team, namespace, name):
    ready = json.dumps({"status": dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), 1)})
    team.plane.kubectl(
        "patch", "deployment", name, "-n", namespace, "--subresource=status", "--type=merge", "-p", ready
    )


def kubeflow_controller(team, *arguments):
    labels = {"app.kubernetes.io/name": "spark-operator", "app.kubernetes.io/component": "controller"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "c", "args": arguments}]}}
    metadata, spec = {"name": "controller", "labels": labels}, {"selector": {"matchLabels": labels}, "template": pod}
    team.apply({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
    available(team, team.name, "controller")


def test_doctor_names_each_remedy_until_nothing_fails(team):
    def checks():
        done = team.plane.kubectl.run(SPARKTUNE, "doctor", "-n", team.name, "--json", check=False)
        found = {
            each["check"]: f"{each['state']} {each['message']} {each['remedy']}"
            for each in json.loads(done.stdout)["checks"]
        }
        assert bool(done.returncode) == any(text.startswith("failed") for text in found.values())
        return found

    kubeflow_controller(team, "controller", "start", "--namespaces=default")
    found = checks()
    assert found["sparktune's CRDs"].startswith("ok") and found["Kubeflow's CRD"].startswith("ok")
    assert "no ready pod" in found["sparktune's operator"] and "spark.jobNamespaces" in found["Kubeflow's operator"]
    assert "no ServiceAccount spark-operator-spark" in found["The driver's account"]
    assert found["Prometheus"].startswith("warning") and "prometheus.url" in found["Prometheus"]

    team.kubectl("create", "serviceaccount", "spark-operator-spark")
    kubeflow_controller(team, "--namespaces=default", f"--namespace-selector=kubernetes.io/metadata.name={team.name}")
    found = checks()
    assert "may not create pods" in found["The driver's account"] and found["Kubeflow's operator"].startswith("ok")

    team.kubectl("create", "role", "driver", "--verb=*", "--resource=pods,configmaps")
    team.kubectl(
        "create", "rolebinding", "driver", "--role=driver", f"--serviceaccount={team.name}:spark-operator-spark"
    )
    kubeflow_controller(team, '--namespaces=""')
    available(team, "sparktune", "sparktune")
    assert [text.split()[0] for text in checks().values()] == ["ok"] * 6 + ["warning"]


class Install:
    """A release that has just been installed. There is no kubelet, so a relay stands in for the route to its pod."""

    def __init__(self, team, operator, stack):
        self.team, self.rounds, self.on_round, self.spoilt = team, 0, {}, {}
        self._kubectl, install = team.plane.kubectl, self
        health = f"http://127.0.0.1:{operator.config['healthPort']}/healthz"

        class Relay(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                path = self.path.partition("?")[0]
                if path.endswith("/sparktuningjobs"):
                    install.rounds += 1
                    install.on_round.get(install.rounds, lambda: None)()
                if waiting := install.spoilt.get(path.rpartition("/")[2]):
                    reply = waiting.pop(0)
                elif path.endswith("/proxy/healthz"):
                    reply = httpx.get(health)
                else:
                    headers = {"Content-Type": "application/json"}
                    reply = team.plane.http.request(self.command, self.path, content=body, headers=headers)
                self.send_response(reply.status_code)
                self.end_headers()
                self.wfile.write(reply.content)

            do_POST = do_GET

        server = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        self._user = Kubectl(team.plane.kubeconfig_for(team.name, "-", f"http://127.0.0.1:{server.server_port}"))

    def patch_status(self, kind, **status):
        patch = json.dumps({"status": status})
        self._kubectl(
            "patch", kind, "sparktune", "-n", "sparktune", "--subresource=status", "--type=merge", "-p", patch
        )

    def start_pod(self):
        self.patch_status("pod", phase="Running")
        available(self.team, "sparktune", "sparktune")

    def doctor(self):
        done = self._user.run(SPARKTUNE, "doctor", "-n", self.team.name, "--json", check=False)
        return {each["check"]: f"{each['state']} {each['message']}" for each in json.loads(done.stdout)["checks"]}


@pytest.fixture
def install(team, operator, stack):
    kubectl = team.plane.kubectl
    team.kubectl("create", "serviceaccount", "spark-operator-spark")
    team.kubectl("create", "role", "driver", "--verb=*", "--resource=pods,configmaps")
    team.kubectl("create", "rolebinding", "a", "--role=driver", f"--serviceaccount={team.name}:spark-operator-spark")
    kubeflow_controller(team, f"--namespaces={team.name}")
    stored = kubectl.get("configmap", "sparktune", "-n", "sparktune")["data"]

    def configure(data):
        kubectl("patch", "configmap", "sparktune", "-n", "sparktune", "-p", json.dumps({"data": data}))

    configure({"config.json": json.dumps(operator.config)})
    labels = kubectl.get("deployment", "sparktune", "-n", "sparktune")["spec"]["selector"]["matchLabels"]
    pod = {"metadata": {"name": "sparktune", "labels": labels}, "spec": {"containers": [{"name": "c", "image": "c"}]}}
    kubectl.apply("sparktune", {"apiVersion": "v1", "kind": "Pod"} | pod)
    install = Install(team, operator, stack)
    install.patch_status("deployment", readyReplicas=0, availableReplicas=0)
    yield install
    kubectl("delete", "pod", "sparktune", "-n", "sparktune", "--force")
    team.kubectl("delete", "deployment", "controller")
    configure(stored)


def test_doctor_waits_for_what_is_not_known_yet(install):
    install.on_round[3] = install.start_pod
    install.spoilt["sparktuningpolicies"] = [httpx.Response(404), httpx.Response(503)]
    install.spoilt["healthz"] = [httpx.Response(503), httpx.Response(200, json={"prometheus": "NotAskedYet: new"})]
    assert [text.split()[0] for text in install.doctor().values()] == ["ok"] * 7
    assert not any(install.spoilt.values())


def test_doctor_does_not_wait_for_a_pod_that_cannot_start(install):
    container = {"name": "c", "image": "c", "imageID": "", "ready": False, "restartCount": 0}
    install.patch_status("pod", containerStatuses=[container | {"state": {"waiting": {"reason": "ImagePullBackOff"}}}])
    found = install.doctor()["sparktune's operator"]
    assert found.startswith("failed") and "ImagePullBackOff" in found and install.rounds == 1


def test_doctor_does_not_wait_once_something_has_failed(install):
    install.team.kubectl("delete", "serviceaccount", "spark-operator-spark")
    found = install.doctor()
    assert found["The driver's account"].startswith("failed") and install.rounds == 1
    assert found["sparktune's operator"].startswith("unknown")


def test_doctor_gives_up_on_a_pod_that_never_answers(install):
    install.start_pod()
    install.spoilt["healthz"] = [httpx.Response(503)] * 1000
    assert install.doctor()["Prometheus"].startswith("unknown") and install.rounds > 1


def test_the_operators_health_report_tells_of_prometheus(operator):
    url, slow = operator.config["prometheus"]["url"], serve(lambda _: time.sleep(0.5) or "{}")
    operator.kill()
    try:
        operator.start(prometheus={"url": f"http://127.0.0.1:{slow.server_port}"})
        health = f"http://127.0.0.1:{operator.config['healthPort']}/healthz"
        eventually(lambda: httpx.get(health).json()["prometheus"].startswith("PrometheusUnavailable"), "the report")
    finally:
        slow.shutdown()
        operator.kill()
        operator.start(prometheus={"url": url})
