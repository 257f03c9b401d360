"""Stands in for a scheduler: it makes one job's runs, as Kubeflow or Airflow would, and plays their scripts."""

import itertools

from testbed import eventually
from testbed.scripted_spark import APPLICATIONS
from testbed.simulation import application_of

RESOURCES = "/apis/sparktune.dev/v1alpha1"
LABELS = {"team": "data", "sparktune.dev/tune": "true"}
_numbers = itertools.count(1000)


def policy_manifest(name="nightly", **spec):
    own = {"selector": {"matchLabels": {"team": "data"}}, "objective": {"minimize": "cost"}}
    return {
        "apiVersion": "sparktune.dev/v1alpha1",
        "kind": "SparkTuningPolicy",
        "metadata": {"name": name},
        "spec": own | spec,
    }


class Scheduler:
    def __init__(self, spark, namespace, spec, name="etl", schedule=True, labels=LABELS):
        self.spark, self.http, self.namespace, self.spec, self.name = spark, spark.http, namespace, spec, name
        self.metadata = {"labels": labels}
        self.path = f"{APPLICATIONS}/namespaces/{namespace}/sparkapplications"
        if schedule:
            body = {"metadata": {"name": name, "labels": labels}, "spec": {"schedule": "@daily", "template": spec}}
            kind = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "ScheduledSparkApplication"}
            made = self.http.post(self.path.replace("/sparkapp", "/scheduledsparkapp"), json=kind | body)
            self.metadata["ownerReferences"] = [kind | {"name": name, "uid": made.json()["metadata"]["uid"]}]

    def create(self, dry_run=False, **metadata):
        body = {
            "apiVersion": "sparkoperator.k8s.io/v1beta2",
            "kind": "SparkApplication",
            "metadata": {"name": f"{self.name}-{next(_numbers)}"} | self.metadata | metadata,
            "spec": self.spec,
        }
        return (
            self.http.post(self.path, json=body, params={"dryRun": "All"} if dry_run else {}).raise_for_status().json()
        )

    def history(self):
        listed = self.http.get(f"{RESOURCES}/namespaces/{self.namespace}/sparktuninghistories").json()["items"]
        return next((each["spec"] for each in listed if each["spec"]["job"] == self.name), {})

    def until(self, holds):
        try:
            return eventually(lambda: (found := self.history()) and holds(found) and found, self.name, pause=0.05)
        except AssertionError as error:
            error.add_note(f"Its history: {self.history()}")
            raise

    def finish(self, run, script):
        """Returns once the operator has read the run, and has decided on the next."""
        self.spark.play(run, script(application_of(run["spec"])))

        def read(history):
            ended = any(
                each["uid"] == run["metadata"]["uid"] and "outcome" in each["status"] for each in history["runs"]
            )
            return ended and history["state"] != "Choosing"

        return self.until(read)

    def run(self, script, **metadata):
        self.finish(run := self.create(**metadata), script)
        return run
