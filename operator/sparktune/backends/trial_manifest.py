"""A trial's SparkApplication: a copy of the user's that collides with nothing, runs once and is nobody's."""

import math
import re
from typing import Any

from sparktune.backends.source import Source
from sparktune.backends.tracking import is_tracking, untracked
from sparktune.spark.application import API_VERSION, Application, Json, dig, merge

DYNAMIC_WAIT_SECONDS = 60
"""The longest wait for the first executors under dynamic allocation, which gives idle ones back and stops asking."""

# With a fixed number, it is the operator's pending timeout that ends the wait, and names the cause.
_FIXED_WAIT_SECONDS = 86400
_ONE_RUN_ONLY = (
    "spark.app.id",
    "spark.kubernetes.driver.pod.name",
    "spark.kubernetes.executor.podNamePrefix",
)
_METADATA_IN_CONF = re.compile(r"spark\.kubernetes\.(?:driver|executor)\..*?\b(?:label|annotation)\.(.+)")
_METADATA_FIELD = re.compile(r"(service|ingress)?(labels|annotations)", re.I)


def trial_manifest(
    source: Source, app: Application, name: str, labels: dict[str, str], most_seconds: float | None = None
) -> Json:
    """It stays until it has been read. Kubernetes itself ends its driver after `most_seconds`."""
    tracking = [key for key in app.conf if (match := _METADATA_IN_CONF.fullmatch(key)) and is_tracking(match[1])]
    wait = {
        # Otherwise Spark starts on some of its executors, and the queue shows up as run time.
        "spark.scheduler.minRegisteredResourcesRatio": "1.0",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": (
            f"{DYNAMIC_WAIT_SECONDS if app.dynamic else _FIXED_WAIT_SECONDS}s"
        ),
    }
    changes = {
        "mode": "cluster",
        "restartPolicy": None,
        "timeToLiveSeconds": None,
        "suspend": None,
        "driver": {"podName": None},
        "executor": {},
        "sparkConf": dict.fromkeys([*_ONE_RUN_ONLY, *tracking]) | wait,
    }
    spec = _without_tracking(merge(app.spec, changes)) | {"restartPolicy": {"type": "Never"}}
    for role in ("driver", "executor"):
        (dig(spec, role, "template", "metadata") or {}).pop("name", None)
    # Kubeflow takes no pod template for Spark 2.
    if most_seconds is not None and not str(spec.get("sparkVersion")).startswith("2."):
        pod = spec["driver"].setdefault("template", {}).setdefault("spec", {})
        pod.setdefault("containers", [{"name": "spark-kubernetes-driver"}])
        pod["activeDeadlineSeconds"] = max(1, int(min(most_seconds, pod.get("activeDeadlineSeconds", math.inf))))
    metadata = {"name": name, "labels": untracked(source.labels) | labels, "annotations": untracked(source.annotations)}
    return {"apiVersion": API_VERSION, "kind": "SparkApplication", "metadata": metadata, "spec": spec}


def _without_tracking(value: Any) -> Any:
    """Labels and annotations are set on pods, their templates, services, ingresses and volume claims."""
    if isinstance(value, list):
        return list(map(_without_tracking, value))
    if not isinstance(value, dict):
        return value
    return {
        name: untracked(item) if isinstance(item, dict) and _METADATA_FIELD.fullmatch(name) else _without_tracking(item)
        for name, item in value.items()
    }
