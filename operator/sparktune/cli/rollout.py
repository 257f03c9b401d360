"""Tells a Deployment that is still starting from one that will not start."""

from datetime import UTC, datetime, timedelta

from sparktune.spark.documents import Json, dig

_LONGEST_START = timedelta(minutes=5)
_STARTING_REASONS = (None, "ContainerCreating", "PodInitializing")


def is_available(deployment: Json) -> bool:
    """Checks the generation too, because just after an upgrade the status still describes the old pod."""
    status, generation = deployment.get("status", {}), deployment["metadata"]["generation"]
    return bool(status.get("availableReplicas")) and status.get("observedGeneration", generation) >= generation


def obstacle(deployment: Json, pods: list[Json]) -> str | None:
    """Says why the Deployment will not become available, or returns None if it still may."""
    if deployment["spec"].get("replicas") == 0:
        return "it is scaled to zero"
    if (dig(deployment, "status", "observedGeneration") or 0) in range(1, deployment["metadata"]["generation"]):
        return None  # The conditions and the pods still belong to the previous rollout.
    conditions = dig(deployment, "status", "conditions") or []
    for condition in conditions:
        if (condition["type"], condition["status"]) in (("ReplicaFailure", "True"), ("Progressing", "False")):
            return str(condition.get("reason", condition["type"]))
    for pod in pods:
        if any(each.get("reason") == "Unschedulable" for each in dig(pod, "status", "conditions") or []):
            return "Unschedulable"
        for container in dig(pod, "status", "containerStatuses") or []:
            if (reason := dig(container, "state", "waiting", "reason")) not in _STARTING_REASONS:
                return str(reason)
    changes = [each["metadata"]["creationTimestamp"] for each in (deployment, *pods)]
    changes += filter(None, (each.get("lastUpdateTime") for each in conditions))
    if datetime.now(UTC) - max(map(datetime.fromisoformat, changes)) > _LONGEST_START:
        return "it has had none for minutes"
    return None
