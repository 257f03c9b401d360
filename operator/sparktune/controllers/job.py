"""A SparkTuningJob as the operator holds it for one pass, and the one place that writes its status."""

import logging
from datetime import UTC, datetime
from functools import cached_property

from sparktune.api.base import JOB_LABEL, JOB_UID_LABEL, MANAGED_BY
from sparktune.api.job import JobSpec
from sparktune.api.status import Condition, JobStatus, Phase
from sparktune.controllers.cluster import EVENT, JOB, ApiError, Cluster, owner_reference
from sparktune.spark.application import Json
from sparktune.study.plan import name_stem

log = logging.getLogger(__name__)


class Job:
    def __init__(self, cluster: Cluster, body: Json) -> None:
        self.cluster = cluster
        self.body = body
        metadata = body["metadata"]
        self.namespace: str = metadata["namespace"]
        self.name: str = metadata["name"]
        self.uid: str = metadata["uid"]
        self.generation: int = metadata["generation"]
        self.stem = name_stem(self.name, self.uid)
        self.status = JobStatus.model_validate(body.get("status") or {})
        self._conditions = {condition.type: condition for condition in self.status.conditions}

    @cached_property
    def spec(self) -> JobSpec:
        return JobSpec.parse(self.body["spec"])

    @property
    def settled(self) -> bool:
        """Nothing more happens until its spec is edited."""
        ended = self.status.phase in (Phase.SUCCEEDED, Phase.FAILED)
        return ended and self.status.observed_generation == self.generation

    @property
    def labels(self) -> dict[str, str]:
        # A label's value holds 63 characters, and must end in a letter or a digit.
        return MANAGED_BY | {JOB_LABEL: self.name[:63].rstrip("-."), JOB_UID_LABEL: self.uid}

    @property
    def selector(self) -> str:
        return f"{JOB_UID_LABEL}={self.uid}"

    def owned_metadata(self, name: str) -> Json:
        return {
            "name": name,
            "labels": self.labels,
            "ownerReferences": [owner_reference(JOB, self.name, self.uid)],
        }

    def owns(self, child: Json) -> bool:
        return any(owner["uid"] == self.uid for owner in child["metadata"].get("ownerReferences", []))

    def set_condition(self, kind: str, holds: bool, reason: str, message: str) -> None:
        before = self._conditions.get(kind)
        unchanged = before and before.status == str(holds)
        self._conditions[kind] = Condition(
            type=kind,
            status="True" if holds else "False",
            reason=reason,
            message=message,
            observed_generation=self.generation,
            last_transition_time=before.last_transition_time if before and unchanged else now().replace(microsecond=0),
        )

    def write_status(self, status: JobStatus, reason: str, message: str, stalled: bool = False) -> None:
        """Ready, Reconciling and Stalled always tell one story, so they are set together."""
        before = self._conditions.get("Ready")
        ready = status.phase == Phase.SUCCEEDED
        working = not (ready or stalled or reason == "Suspended")
        for kind, holds in (("Ready", ready), ("Reconciling", working), ("Stalled", stalled)):
            self.set_condition(kind, holds, reason, message)
        status.observed_generation = self.generation
        status.conditions = list(self._conditions.values())
        if status == self.status:
            return
        # The whole status is replaced, whatever else has changed, but only on this very job.
        patch: list[Json] = [
            {"op": "test", "path": "/metadata/uid", "value": self.uid},
            {"op": "add", "path": "/status", "value": status.document()},
        ]
        self.cluster.patch(JOB, self.namespace, self.name, patch, "status")
        self.status = status
        if not before or before.reason != reason:
            self.event(reason, message, warning=stalled)

    def event(self, reason: str, message: str, warning: bool = False) -> None:
        log.info("%s/%s %s: %s", self.namespace, self.name, reason, message)
        stamp = now().strftime("%Y-%m-%dT%H:%M:%SZ")
        subject = {"apiVersion": JOB.api_version, "kind": JOB.name, "name": self.name, "uid": self.uid}
        event = {
            "metadata": {"generateName": f"{self.stem}."},
            "involvedObject": subject | {"namespace": self.namespace},
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message,
            "source": {"component": "sparktune"},
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }
        try:
            self.cluster.create(EVENT, self.namespace, event)
        except ApiError as error:
            log.warning("an event was lost: %s", error)


def now() -> datetime:
    return datetime.now(UTC)
