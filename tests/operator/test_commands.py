"""`watch`, `report` and `doctor`, against a real API server."""

import json
import subprocess

import pytest

from tests.operator.test_tuning import fewer_partitions_help
from tests.support import SPARKTUNE, eventually
from tests.support.scripted_spark import Script

pytestmark = pytest.mark.usefixtures("operator")


def test_watch_follows_a_job_to_its_end_and_report_shows_it(team, tmp_path):
    launched = team.tune(lambda app: fewer_partitions_help(app) if len(launched) != 1 else Script(state=None))
    eventually(lambda: len(launched) == 2, "the first step")
    command, pipes = ["kubectl", "sparktune", "watch", "nightly", "-n", team.name], subprocess.PIPE
    with subprocess.Popen(command, env=team.plane.kubectl.env, stdout=pipes, stderr=pipes, text=True) as watching:
        assert any("Baseline" in line and "Succeeded" in line for line in watching.stderr)
        team.spark.play(launched[1], Script(50))
        verdict, rows = watching.stdout.read(), watching.stderr.read()
    assert watching.returncode == 0 and "Improved: The duration is 50.0% lower" in verdict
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
    assert [text.split()[0] for text in checks().values()] == ["ok"] * 5 + ["warning"]
