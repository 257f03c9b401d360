"""Undoes what Kueue writes into an application when it admits it, so that a copy is queued afresh."""

import json
from contextlib import suppress

from sparktune.kube.client import ApiError, Cluster, Kind
from sparktune.spark.application import ROLES
from sparktune.spark.documents import Json, dig, merge

_PREFIX = "kueue.x-k8s.io/"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SET_ON_ADMISSION = {f"{_PREFIX}{name}" for name in ("podset", "workload", "cluster-queue-name", "local-queue-name")}


def _admitted(manifest: Json) -> bool:
    spec = manifest["spec"]
    marks = {key for role in ROLES for part in ("labels", "annotations") for key in dig(spec, role, part) or {}}
    managers = dig(manifest, "metadata", "managedFields") or []
    wrote_pods = any(_is_kueue(entry) and dig(entry, "fieldsV1", "f:spec", "f:executor") for entry in managers)
    return bool(marks & _SET_ON_ADMISSION) or wrote_pods


def before_admission(spec: Json, manifest: Json, cluster: Cluster | None) -> Json:
    """Returns `spec` with the user's own placement, taken from Kueue's Workload or else from the metadata."""
    if not _admitted(manifest):
        return spec
    workload = cluster and _workload(cluster, manifest["metadata"])
    originals = {each["name"]: dig(each, "template", "spec") for each in dig(workload, "spec", "podSets") or []}
    for role in (role for role in ROLES if role in spec):
        selector = spec[role].pop("nodeSelector", {})
        if original := originals.get(role):
            own = (original.get("nodeSelector") or {}).keys()
            spec[role]["tolerations"] = original.get("tolerations") or None
        else:
            own = _set_by_user(manifest, role).keys()
        spec[role]["nodeSelector"] = {key: value for key, value in selector.items() if key in own} or None
        if pod := dig(spec, role, "template", "spec"):
            gates = [gate for gate in pod.get("schedulingGates", []) if not gate["name"].startswith(_PREFIX)]
            pod["schedulingGates"] = gates or None
    restored: Json = merge({}, spec)
    return restored


def _workload(cluster: Cluster, metadata: Json) -> Json | None:
    for version in ("v1beta2", "v1beta1"):
        kind, selector = Kind(f"{_PREFIX}{version}", "Workload"), f"{_PREFIX}job-uid={metadata['uid']}"
        try:
            return next(iter(cluster.search(kind, metadata["namespace"], labelSelector=selector)), None)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
    return None


def _is_kueue(managed_fields: Json) -> bool:
    return str(managed_fields.get("manager")).startswith("kueue")


def _set_by_user(manifest: Json, role: str) -> Json:
    """Returns the node selector's keys that another manager than Kueue owns, or that kubectl applied."""
    found: Json = {}
    for entry in dig(manifest, "metadata", "managedFields") or []:
        if not _is_kueue(entry):
            found |= dig(entry, "fieldsV1", "f:spec", f"f:{role}", "f:nodeSelector") or {}
    found = {key.removeprefix("f:"): value for key, value in found.items()}
    with suppress(ValueError, TypeError):
        applied = json.loads(dig(manifest, "metadata", "annotations", _LAST_APPLIED))
        # Kueue moves an application's own selector into each role's.
        found |= (dig(applied, "spec", "nodeSelector") or {}) | (dig(applied, "spec", role, "nodeSelector") or {})
    return found
