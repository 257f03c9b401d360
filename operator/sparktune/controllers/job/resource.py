"""A SparkTuningJob as the operator holds it while reconciling, and the one place that writes its status."""

from functools import cached_property

from sparktune.api.base import JOB_LABEL, JOB_UID_LABEL, MANAGED_BY
from sparktune.api.job import JobSpec
from sparktune.api.status import JobStatus, Phase
from sparktune.api.trial import Trial
from sparktune.controllers.kinds import JOB, TRIAL
from sparktune.controllers.resource import Resource
from sparktune.kube.client import Cluster
from sparktune.spark.documents import Json, dig


def settled(job: Json) -> bool:
    """Nothing more happens until its spec is edited."""
    ended = dig(job, "status", "phase") in (Phase.SUCCEEDED, Phase.FAILED)
    return ended and dig(job, "status", "observedGeneration") == job["metadata"]["generation"]


class Job(Resource):
    kind = JOB

    def __init__(self, cluster: Cluster, body: Json) -> None:
        super().__init__(cluster, body)
        self.status = JobStatus.model_validate(body.get("status") or {})

    @cached_property
    def spec(self) -> JobSpec:
        return JobSpec.parse(self.body["spec"])

    @property
    def labels(self) -> dict[str, str]:
        return MANAGED_BY | {JOB_LABEL: self.name_label, JOB_UID_LABEL: self.uid}

    @property
    def selector(self) -> str:
        return f"{JOB_UID_LABEL}={self.uid}"

    def write_status(self, status: JobStatus, reason: str, message: str, stalled: bool = False) -> None:
        """Ready, Reconciling and Stalled always tell one story, so they are set together."""
        before = self.conditions.get("Ready")
        ready = status.phase == Phase.SUCCEEDED
        working = not (ready or stalled or reason == "Suspended")
        for kind, holds in (("Ready", ready), ("Reconciling", working), ("Stalled", stalled)):
            self.set_condition(kind, holds, reason, message)
        status.observed_generation = self.generation
        status.conditions = list(self.conditions.values())
        if status == self.status:
            return
        self.replace_status(status.document())
        self.status = status
        if not before or before.reason != reason:
            self.event(reason, message, warning=stalled)


def read_trials(job: Job) -> list[Trial]:
    bodies = job.cluster.search(TRIAL, job.namespace, labelSelector=job.selector)
    return sorted(map(Trial.of, bodies), key=lambda trial: trial.spec.number)
