"""Reads a SparkTuningJob and its trials from the cluster, for the commands that show one."""

from sparktune.api.trial import Trial
from sparktune.controllers.cluster import JOB, TRIAL, Cluster
from sparktune.controllers.job import Job
from sparktune.errors import Refusal


def read_job(cluster: Cluster, namespace: str, name: str) -> Job:
    if (body := cluster.get(JOB, namespace, name)) is None:
        raise Refusal("NotFound", f"there is no SparkTuningJob {name} in {namespace}")
    return Job(cluster, body)


def read_trials(job: Job) -> list[Trial]:
    bodies = job.cluster.search(TRIAL, job.namespace, labelSelector=job.selector)
    return sorted(map(Trial.of, bodies), key=lambda trial: trial.spec.number)


def message_of(job: Job) -> str:
    ready = job.conditions.get("Ready")
    return ready.message if ready else "The operator has not seen it yet: try `sparktune doctor`."
