"""Reduces Spark's pods to the records that a trial needs, and works out the time that they took."""

import re
from datetime import datetime

from sparktune.api.trial import PodRecord
from sparktune.spark.application import ROLES
from sparktune.spark.documents import Json, dig

_HEAP_FULL_EXIT_CODE = 52
_IMAGE_TROUBLE = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_DISRUPTIONS = ("Evicted", "Preempting", "NodeShutdown", "Shutdown", "Terminated", "NodeLost")
# This matches a pod that passed its own limit, and not a node that ran short of disk because of all its pods.
_OVER_DISK_LIMIT = re.compile(r"exceeds the (total )?limit|exceeded its local ephemeral storage limit")


def main_status(pod: Json) -> Json:
    """Returns the status of Spark's container, which a pod template may have renamed."""
    specs, statuses = dig(pod, "spec", "containers") or [], dig(pod, "status", "containerStatuses") or []
    names = {each["name"] for each in specs if (each.get("args") or [""])[0] in ROLES}
    own = (each for each in statuses if each["name"] in names or each["name"].startswith("spark-kubernetes-"))
    found: Json = next(own, (statuses or [{}])[0])
    return found


def record(pod: Json, gone_at: datetime | None = None) -> PodRecord:
    status = pod.get("status") or {}
    conditions = {condition["type"]: condition for condition in status.get("conditions") or []}
    containers = status.get("containerStatuses") or []
    main = main_status(pod)
    ended, scheduling = dig(main, "state", "terminated") or {}, conditions.get("PodScheduled", {})
    fields = {
        "name": pod["metadata"]["name"],
        "node": dig(pod, "spec", "nodeName"),
        "host_ip": status.get("hostIP"),
        "created_at": pod["metadata"]["creationTimestamp"],
        "scheduled_at": scheduling.get("lastTransitionTime") if scheduling.get("status") == "True" else None,
        "started_at": ended.get("startedAt") or dig(main, "state", "running", "startedAt"),
        "ended_at": ended.get("finishedAt") or gone_at,
    }
    if ended.get("reason") == "OOMKilled":
        fields["ending"] = "OOMKilled"
    elif ended.get("exitCode") == _HEAP_FULL_EXIT_CODE:
        fields["ending"] = "HeapFull"
    elif status.get("reason") == "Evicted" and _OVER_DISK_LIMIT.search(status.get("message", "")):
        fields |= {"ending": "DiskFull", "message": status["message"][:300]}
    elif status.get("reason") == "DeadlineExceeded":
        fields["ending"] = "PastDeadline"
    elif dig(conditions, "DisruptionTarget", "status") == "True" or status.get("reason") in _DISRUPTIONS:
        fields["ending"] = "Preempted"
    elif ended:
        fields["ending"] = "Error" if ended["exitCode"] else "Completed"
    waits = [dig(c, "state", "waiting") or {} for c in [*containers, *(status.get("initContainerStatuses") or [])]]
    if scheduling.get("reason") == "Unschedulable":
        fields |= {"waiting": "Unschedulable", "message": scheduling.get("message", "")[:300]}
    elif wait := next((w for w in waits if w.get("reason") in (*_IMAGE_TROUBLE, "CreateContainerConfigError")), None):
        kind = "Image" if wait["reason"] in _IMAGE_TROUBLE else "Volume"
        fields |= {"waiting": kind, "message": wait.get("message", "")[:300]}
    return PodRecord.model_validate(fields)


def updated(old: PodRecord | None, new: PodRecord) -> PodRecord:
    """Events may arrive out of order, so a field keeps the first value that it was given."""
    if old is None or old.created_at != new.created_at:
        return new
    known = old.model_dump(exclude_none=True, exclude={"waiting", "message"})
    if new.ending in ("DiskFull", "PastDeadline") and old.ending in ("Error", "Preempted"):
        del known["ending"]  # The kubelet may tell how a container ended before it tells why.
    return new.model_copy(update=known | ({"message": old.message} if old.ending == "DiskFull" else {}))


def running_seconds(pod: PodRecord, now: datetime) -> float:
    return max(0.0, ((pod.ended_at or now) - pod.started_at).total_seconds()) if pod.started_at else 0.0


def held_seconds(pod: PodRecord, now: datetime) -> float:
    """Returns how long the pod reserved its requests. An image pull counts, but the wait for a node does not."""
    since = pod.scheduled_at or pod.started_at
    return max(0.0, (min(pod.ended_at or now, now) - since).total_seconds()) if since else 0.0


def waiting_seconds(pods: list[PodRecord], now: datetime) -> float:
    """Returns for how long at least one of the pods had been asked for and was not yet running."""
    total, counted_until = 0.0, None
    for pod in sorted(pods, key=lambda pod: pod.created_at):
        start = max(pod.created_at, counted_until or pod.created_at)
        end = pod.started_at or pod.ended_at or now
        total += max(0.0, (end - start).total_seconds())
        counted_until = max(start, end)
    return total
