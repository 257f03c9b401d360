"""A job or a policy as the operator holds it while reconciling: its conditions, its events and what it owns."""

import logging
from datetime import UTC, datetime

from sparktune.api.base import name_stem
from sparktune.api.status import Condition
from sparktune.kube.client import EVENT, ApiError, Cluster, Conflict, Kind, owner_reference
from sparktune.spark.documents import Json, dig

log = logging.getLogger(__name__)


class Resource:
    kind: Kind

    def __init__(self, cluster: Cluster, body: Json) -> None:
        self.cluster = cluster
        self.body = body
        metadata = body["metadata"]
        self.namespace: str = metadata["namespace"]
        self.name: str = metadata["name"]
        self.uid: str = metadata["uid"]
        self.generation: int = metadata["generation"]
        self.stem = name_stem(self.name, self.uid)
        conditions = map(Condition.model_validate, dig(body, "status", "conditions") or [])
        self.conditions = {condition.type: condition for condition in conditions}

    @property
    def labels(self) -> dict[str, str]:
        raise NotImplementedError

    @property
    def name_label(self) -> str:
        """A label's value holds 63 characters, and must end in a letter or a digit."""
        return self.name[:63].rstrip("-.")

    def owned_metadata(self, name: str) -> Json:
        return {
            "name": name,
            "labels": self.labels,
            "ownerReferences": [owner_reference(self.kind, self.name, self.uid)],
        }

    def owns(self, child: Json) -> bool:
        return any(owner["uid"] == self.uid for owner in child["metadata"].get("ownerReferences", []))

    def set_condition(self, kind: str, holds: bool, reason: str, message: str) -> None:
        before = self.conditions.get(kind)
        unchanged = before and before.status == str(holds)
        self.conditions[kind] = Condition(
            type=kind,
            status="True" if holds else "False",
            reason=reason,
            message=message,
            observed_generation=self.generation,
            last_transition_time=before.last_transition_time if before and unchanged else now().replace(microsecond=0),
        )

    def replace_status(self, status: Json) -> None:
        """Fails with a conflict if the object has changed since it was read."""
        patch: list[Json] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.body["metadata"]["resourceVersion"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        try:
            self.body = self.cluster.patch(self.kind, self.namespace, self.name, patch, "status")
        except ApiError as error:
            if error.status in (404, 409):
                raise Conflict from None
            raise

    def event(self, reason: str, message: str, warning: bool = False) -> None:
        about = {"kind": self.kind.name, "namespace": self.namespace, "object": self.name, "reason": reason}
        log.log(logging.WARNING if warning else logging.INFO, "%s", message, extra=about)
        stamp = timestamp(now())
        subject = {"apiVersion": self.kind.api_version, "kind": self.kind.name, "name": self.name, "uid": self.uid}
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


def timestamp(time: datetime) -> str:
    """Returns the time as Kubernetes writes it, which sorts as text."""
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
