"""One test's own namespace, as a user sees it."""

import itertools

from testbed import eventually
from testbed.scheduler import RESOURCES
from testbed.scripted_spark import APPLICATIONS
from testbed.simulation import APPLICATION

_numbers = itertools.count()


def job_manifest(name="nightly", **spec):
    own = {"workload": {"template": APPLICATION, "safeToRerun": True}, "budget": {"steps": 2}}
    return {
        "apiVersion": "sparktune.dev/v1alpha1",
        "kind": "SparkTuningJob",
        "metadata": {"name": name},
        "spec": own | spec,
    }


class Namespace:
    def __init__(self, plane, spark):
        self.plane, self.spark, self.name = plane, spark, f"team-{next(_numbers)}"
        plane.http.post("/api/v1/namespaces", json={"metadata": {"name": self.name}}).raise_for_status()

    def kubectl(self, *arguments, **options):
        return self.plane.kubectl("-n", self.name, *arguments, **options)

    def apply(self, manifest, *flags, check=True):
        return self.plane.kubectl.apply(self.name, manifest, *flags, check=check)

    def tune(self, script, name="nightly", **spec):
        launched = self.spark.serve(self.name, script)
        self.apply(job_manifest(name, **spec))
        return launched

    def list(self, plural, root=RESOURCES):
        return self.plane.http.get(f"{root}/namespaces/{self.name}/{plural}").json()["items"]

    def trials(self):
        return sorted(self.list("sparktuningtrials"), key=lambda trial: trial["spec"]["number"])

    def applications(self):
        return self.list("sparkapplications", APPLICATIONS)

    def config_map(self, name="nightly-tuned"):
        return self.plane.http.get(f"/api/v1/namespaces/{self.name}/configmaps/{name}").json()

    def status(self, name="nightly"):
        """With its conditions by type. Empty until the operator has seen the latest spec."""
        job = self.plane.http.get(f"{RESOURCES}/namespaces/{self.name}/sparktuningjobs/{name}").json()
        status = job.get("status", {})
        if status.get("observedGeneration") != job["metadata"]["generation"]:
            return {}
        return status | {condition["type"]: condition for condition in status["conditions"]}

    def until(self, holds, name="nightly"):
        return eventually(lambda: (status := self.status(name)) and holds(status) and status, f"job {name}")

    def finished(self, name="nightly"):
        return self.until(lambda status: status["phase"] in ("Succeeded", "Failed"), name)

    def reason(self, reason, name="nightly"):
        return self.until(lambda status: status["Ready"]["reason"] == reason, name)
