"""Stands in for plain spark-submit and for Apache's operator: it writes the objects that they and a kubelet would."""

import itertools
import json
import os
import uuid
from pathlib import Path

import javaproperties

from sparktune.backends.apache import Apache
from testbed import ROOT, eventually
from testbed.scheduler import LABELS, Scheduler
from testbed.scripted_spark import MERGE, container_status, stamp

APACHE_OPERATOR = Path(os.environ["APACHE_OPERATOR_DIR"]) if os.environ.get("APACHE_OPERATOR_DIR") else None
APACHE_CHART = APACHE_OPERATOR and APACHE_OPERATOR / "build-tools/helm/spark-kubernetes-operator"
APACHE_CRDS = APACHE_CHART / "crds" if APACHE_CHART else ROOT / "testbed/apache-crds.yaml"
APACHE = "/apis/spark.apache.org/v1"
SIZES = {"spark.executor.instances": "4", "spark.executor.cores": "2", "spark.executor.memory": "4g"}
APACHE_SPEC = {
    "mainClass": "example.Orders",
    "jars": "local:///opt/orders.jar",
    "driverArgs": ["--db-pw", "hunter2222"],
    "sparkConf": SIZES | {"spark.kubernetes.container.image": "apache/spark:{{SPARK_VERSION}}"},
    "applicationTolerations": {"instanceConfig": {"initExecutors": 4, "minExecutors": 4, "maxExecutors": 4}},
    "runtimeVersions": {"sparkVersion": "4.0.4"},
}
_ADDED_BY_SUBMISSION = {"spark.kubernetes.memoryOverheadFactor": "0.4", "spark.kubernetes.resource.type": "python"}
_numbers = itertools.count(20260101000000)


class _Launcher(Scheduler):
    def __init__(self, spark, namespace, name):
        self.spark, self.http, self.namespace, self.name = spark, spark.http, namespace, name
        self.core = f"/api/v1/namespaces/{namespace}"

    def add_pod(self, name, labels, role, seconds, exit_code, **container):
        spec = {"nodeName": "a", "terminationGracePeriodSeconds": 0, "restartPolicy": "Never"}
        spec["containers"] = [{"name": f"spark-kubernetes-{role}", "image": "spark", **container}]
        metadata = {"name": name, "labels": labels | {"spark-role": role}}
        self.http.post(f"{self.core}/pods", json={"metadata": metadata, "spec": spec})
        self.set_status(name, role, seconds, exit_code)

    def set_status(self, pod, role, seconds, exit_code):
        status = container_status(role, (stamp(round(seconds)), stamp()), exit_code)
        self.http.patch(f"{self.core}/pods/{pod}/status", content=json.dumps({"status": status}), headers=MERGE)

    def read(self, uid):
        def ended(history):
            runs = [each for each in history["runs"] if each["uid"] == uid and "outcome" in each["status"]]
            return runs and history["state"] != "Choosing"

        return self.until(ended)


class Submitter(_Launcher):
    """Submits as Spark does in cluster mode: first the driver's pod, and then the ConfigMap with its settings."""

    def __init__(self, spark, namespace, name="orders", labels=LABELS, conf=SIZES):
        super().__init__(spark, namespace, name)
        self.labels, self.conf, self.app_name = labels, dict(conf), name

    def submit(self, **metadata):
        """Returns the driver's pod, the text that was sent, and the ConfigMap that was stored."""
        own = uuid.uuid4().hex
        labels = {"spark-role": "driver", "spark-app-selector": f"spark-{own}", "spark-app-name": self.app_name}
        labels |= {"spark-version": "4.0.4"} | self.labels
        command = ["driver", "--properties-file", "/opt/spark/conf/spark.properties"]
        command += [
            "--class",
            "org.apache.spark.deploy.PythonRunner",
            "local:///jobs/orders.py",
            str(next(_numbers))[:8],
        ]
        spec = {
            "nodeName": "a",
            "containers": [{"name": "spark-kubernetes-driver", "image": "spark", "args": command}],
            "volumes": [{"name": "spark-conf-volume-driver", "configMap": {"name": f"spark-drv-{own}-conf-map"}}],
        }
        # Names sort in the order of submission, as runs of the same second are told apart by name.
        body = {"metadata": {"name": f"{self.name}-{next(_numbers)}-driver", "labels": labels} | metadata, "spec": spec}
        pod = self.http.post(f"{self.core}/pods", json=body).raise_for_status().json()
        conf = self.conf | {f"spark.kubernetes.driver.label.{key}": value for key, value in self.labels.items()}
        text = javaproperties.dumps(conf | _ADDED_BY_SUBMISSION)
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
        body = {"metadata": {"name": f"spark-drv-{own}-conf-map", "ownerReferences": [owner]}, "immutable": True}
        stored = self.http.post(f"{self.core}/configmaps", json=body | {"data": {"spark.properties": text}})
        return pod, text, stored.raise_for_status().json()

    def run(self, seconds=100, exit_code=0, log="done\n"):
        """Returns the settings that the run had, once the operator has read it."""
        pod, _, config_map = self.submit()
        self.finish(pod, seconds, exit_code, log)
        return javaproperties.loads(config_map["data"]["spark.properties"])

    def finish(self, pod, seconds=100, exit_code=0, log="done\n"):
        self.spark.logs[self.namespace, pod["metadata"]["name"]] = log
        self.set_status(pod["metadata"]["name"], "driver", seconds, exit_code)
        return self.read(pod["metadata"]["uid"])


class ApacheOperator(_Launcher):
    def __init__(self, spark, namespace, name="orders", spec=APACHE_SPEC):
        super().__init__(spark, namespace, name)
        self.spec, self.path = spec, f"{APACHE}/namespaces/{namespace}/sparkapplications"

    def create(self, dry_run=False, **metadata):
        metadata = {"name": f"{self.name}-{next(_numbers)}", "labels": LABELS} | metadata
        body = {
            "apiVersion": "spark.apache.org/v1",
            "kind": "SparkApplication",
            "metadata": metadata,
            "spec": self.spec,
        }
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        return self.http.post(self.path, json=body, params=query).raise_for_status().json()

    def play(self, run, seconds=100, exit_code=0):
        """The pods get only the labels that `sparkConf` gives them. The driver goes at once, unless it is retained."""
        name, prefix = run["metadata"]["name"], "spark.kubernetes.driver.label."
        labels = {key.removeprefix(prefix): value for key, value in run["spec"]["sparkConf"].items() if prefix in key}
        labels |= {Apache.RUN_LABEL: name, "spark-app-selector": f"{name}-0"}
        self.spark.logs[self.namespace, f"{name}-0-driver"] = "java.lang.Error: no\n" if exit_code else "done\n"
        for number in range(Apache.of(run).application.executors):
            self.add_pod(f"{name}-0-exec-{number}", labels, "executor", seconds, 0)
        self.add_pod(f"{name}-0-driver", labels, "driver", seconds, exit_code)
        retained = run["spec"]["applicationTolerations"].get("resourceRetainPolicy") == "Always"
        if not retained:
            eventually(lambda: "endedAt" in str(self.history()["runs"][-1]), "the driver to be seen", pause=0.05)
            self.http.delete(f"{self.core}/pods", params={"labelSelector": f"{Apache.RUN_LABEL}={name}"})
        last = "TerminatedWithoutReleaseResources" if retained else "ResourceReleased"
        states = ["Submitted", "DriverRequested", "DriverReady", "Failed" if exit_code else "Succeeded", last]
        history = {str(number): {"currentStateSummary": state} for number, state in enumerate(states)}
        status = {"currentState": {"currentStateSummary": last}, "stateTransitionHistory": history}
        status["currentAttemptSummary"] = {"attemptInfo": {"id": 0}}
        patched = self.http.patch(f"{self.path}/{name}/status", content=json.dumps({"status": status}), headers=MERGE)
        patched.raise_for_status()

    def run(self, seconds=100, exit_code=0):
        run = self.create()
        self.until(lambda history: history["runs"] and history["runs"][-1]["uid"] == run["metadata"]["uid"])
        self.play(run, seconds, exit_code)
        self.read(run["metadata"]["uid"])
        return run
