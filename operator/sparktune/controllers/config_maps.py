"""Publishes settings in a ConfigMap, for a job or for a policy."""

from collections.abc import Callable

from sparktune.api.base import GROUP
from sparktune.controllers.resource import Resource
from sparktune.errors import UserError
from sparktune.kube.client import CONFIG_MAP, Conflict
from sparktune.spark.documents import Json, merge

VERDICT_ANNOTATION = f"{GROUP}/verdict"


def existing(publisher: Resource, name: str, is_ours: Callable[[Json], bool], remedy: str = "") -> Json | None:
    """Refuses a ConfigMap that belongs to someone else."""
    found = publisher.cluster.get(CONFIG_MAP, publisher.namespace, name)
    if found and not is_ours(found):
        raise UserError("OutputTaken", f"ConfigMap {name} belongs to someone else{remedy}")
    return found


def write(publisher: Resource, found: Json | None, metadata: Json, verdict: str, data: dict[str, str]) -> None:
    """`found` is what `existing` returned. Labels and annotations that others gave it are kept."""
    marked = merge(metadata, {"annotations": {VERDICT_ANNOTATION: verdict}})
    body, cluster = {"metadata": merge(found and found["metadata"], marked), "data": data}, publisher.cluster
    if found and (found["metadata"], found.get("data")) == (body["metadata"], data):
        return
    if not (cluster.replace(CONFIG_MAP, body) if found else cluster.create(CONFIG_MAP, publisher.namespace, body)):
        raise Conflict
