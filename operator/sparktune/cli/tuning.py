"""Reads a SparkTuningJob from the cluster, for the commands that show one."""

from sparktune.controllers.job.resource import Job
from sparktune.controllers.kinds import JOB
from sparktune.errors import UserError
from sparktune.kube.client import Cluster


def read_job(cluster: Cluster, namespace: str, name: str) -> Job:
    if (body := cluster.get(JOB, namespace, name)) is None:
        raise UserError("NotFound", f"there is no SparkTuningJob {name} in {namespace}")
    return Job(cluster, body)


def message_of(job: Job) -> str:
    ready = job.conditions.get("Ready")
    return ready.message if ready else "The operator has not seen it yet: try `sparktune doctor`."
