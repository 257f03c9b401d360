"""Turns a template of Airflow's SparkKubernetesOperator into the SparkApplication that Airflow submits."""

import re

from sparktune.api.documents import check_rendered
from sparktune.errors import UserError
from sparktune.spark.application import ROLES
from sparktune.spark.documents import Json, dig, merge

# Airflow takes a memory limit for the heap plus 40% of overhead.
_LIMIT_TO_HEAP = 1.4


def submitted(document: Json) -> Json:
    """Returns the application that Airflow would submit, or the document itself if it is no such template."""
    manifest = document.get("spark", document)
    if dig(manifest, "kind") != "SparkApplication" or not isinstance(manifest.get("spec"), dict):
        return document
    if not manifest.get("apiVersion") and "apiGroup" in manifest:
        manifest = manifest | {"apiVersion": f"{manifest['apiGroup']}/{manifest.get('version')}"}
    patch: Json = {
        role: _resources(given, role) | {"container_resources": None}
        for role in ROLES
        if (given := dig(manifest, "spec", role, "container_resources")) is not None
    }
    if "spark" in document:
        # Airflow's own sample has these, and a SparkApplication has no such fields.
        patch |= {"labels": None, "successfulRunHistoryLimit": None}
        if section := document.get("kubernetes"):
            try:
                patch = _with_pod_settings(patch, section, manifest["spec"].get("labels"))
            except (AttributeError, TypeError):
                raise UserError("InvalidApplication", "the template's kubernetes section is not as Airflow's") from None
    return {**manifest, "spec": merge(manifest["spec"], patch)} if patch else manifest


def _resources(given: Json, role: str) -> Json:
    where, fields = f"spec.{role}.container_resources", Json()
    check_rendered(given, where)
    try:
        if request := dig(given, "cpu", "request"):
            fields["cores"] = int(float(request))
        if limit := dig(given, "cpu", "limit"):
            fields["coreLimit"] = str(limit)
        if memory := dig(given, "memory", "limit"):
            mib = float(re.sub("(Gi?|m)$", "", memory)) * (1024 if "G" in memory else 1)
            fields["memory"] = f"{int(mib / _LIMIT_TO_HEAP)}m"
        if dig(given, "gpu", "name") and (quantity := dig(given, "gpu", "quantity")):
            fields["gpu"] = {"name": given["gpu"]["name"], "quantity": int(float(quantity))}
    except (ValueError, TypeError, OverflowError):
        message = f"{where} needs numbers of cores, and memory such as 4Gi or 512m"
        raise UserError("InvalidApplication", message) from None
    return fields


def _with_pod_settings(patch: Json, section: Json, labels: Json | None) -> Json:
    """The `kubernetes` section replaces these fields of both roles, even where it leaves them empty."""
    env, secrets = section.get("env_vars"), section.get("image_pull_secrets")
    mounts = section.get("config_map_mounts") or {}
    mounted = [{"name": name, "mountPath": path} for name, path in mounts.items()]
    pod: Json = {"volumeMounts": (section.get("volume_mounts") or []) + mounted}
    pod |= {name: section.get(name) for name in ("affinity", "tolerations")}
    pod |= {"nodeSelector": section.get("node_selector"), "labels": labels}
    pod["env"] = [{"name": name, "value": value} for name, value in env.items()] if isinstance(env, dict) else env
    pod["envFrom"] = [
        *(section.get("env_from") or []),
        *({"configMapRef": {"name": name}} for name in section.get("from_env_config_map") or []),
        *({"secretRef": {"name": name}} for name in section.get("from_env_secret") or []),
    ]
    volumes = [*(section.get("volumes") or []), *({"name": name, "configMap": {"name": name}} for name in mounts)]
    patch = patch | {"volumes": volumes or None}
    if secrets:
        patch["imagePullSecrets"] = secrets.split(",") if isinstance(secrets, str) else secrets
    return patch | {role: patch.get(role, {}) | {field: pod[field] or None for field in pod} for role in ROLES}
