"""`sparktune apply`."""

import difflib
import json
import sys

import typer
import yaml

from sparktune.api.status import Verdict
from sparktune.cli.connection import connected
from sparktune.cli.tuning import read_job
from sparktune.controllers.cluster import APPLICATIONS, CONFIG_MAP, Cluster
from sparktune.controllers.output import JOB_ANNOTATION
from sparktune.errors import Refusal
from sparktune.safety.redaction import mask_manifest
from sparktune.spark.application import Json, dig, merge


def run_apply(name: str, namespace: str | None, context: str | None, yes: bool, dry_run: bool, as_json: bool) -> None:
    with connected(namespace, context) as (cluster, namespace):
        outcome = _apply(cluster, namespace, name, yes, dry_run, as_json)
    typer.echo(json.dumps(outcome) if as_json else outcome["message"])


def _apply(cluster: Cluster, namespace: str, name: str, yes: bool, dry_run: bool, as_json: bool) -> Json:
    job = read_job(cluster, namespace, name).body
    status = job.get("status", {})
    if not (verdict := status.get("verdict")):
        raise Refusal("NoResult", f"{name} has no result: its phase is {status.get('phase', 'Pending')}")
    if verdict not in (Verdict.IMPROVED, Verdict.RESCUED):
        return {"applied": False, "diff": "", "message": f"Nothing to apply: the verdict is {verdict}."}
    result = cluster.get(CONFIG_MAP, namespace, status["configMap"])
    if result is None or dig(result, "metadata", "annotations", JOB_ANNOTATION) != name:
        raise Refusal("NoResult", f"ConfigMap {status['configMap']} no longer holds the result of {name}")
    if not (reference := job["spec"]["workload"].get("applicationRef")):
        raise Refusal(
            "NothingToPatch",
            f"{name} refers to no application: take patch.yaml from ConfigMap {status['configMap']}",
        )
    kind, target_name = APPLICATIONS[reference["kind"]], reference["name"]
    target = cluster.get(kind, namespace, target_name)
    if target is None:
        raise Refusal("NotFound", f"there is no {kind.name} {target_name} in {namespace}")
    patch = yaml.safe_load(result["data"]["patch.yaml"])
    if not (diff := _diff(target["spec"], merge(target, patch)["spec"], f"{kind.name}/{target_name}")):
        return {
            "applied": False,
            "diff": "",
            "message": f"{kind.name} {target_name} has these settings already.",
        }
    typer.echo(diff, err=as_json)
    reruns = kind.name == "SparkApplication"
    typer.echo(
        "This reruns the application at once, even if it has finished." if reruns else "Later runs get these settings.",
        err=True,
    )
    if dry_run or not (yes or _confirmed()):
        return {"applied": False, "diff": diff, "message": "Nothing was changed."}
    # Pinned to the version that was shown, unless only its status has moved since.
    latest = cluster.get(kind, namespace, target_name) or target
    if latest["spec"] != target["spec"]:
        raise Refusal("Changed", f"{kind.name} {target_name} was edited meanwhile: run this again")
    cluster.patch(
        kind,
        namespace,
        target_name,
        patch | {"metadata": {"resourceVersion": latest["metadata"]["resourceVersion"]}},
    )
    return {"applied": True, "diff": diff, "message": f"Patched {kind.name} {target_name}."}


def _confirmed() -> bool:
    if not sys.stdin.isatty():
        raise Refusal("NotConfirmed", "nothing was changed: pass --yes to apply without being asked")
    return typer.confirm("Apply?", err=True)


def _diff(before: Json, after: Json, name: str) -> str:
    old, new = (yaml.safe_dump(mask_manifest(spec)).splitlines() for spec in (before, after))
    return "\n".join(difflib.unified_diff(old, new, name, f"{name} (tuned)", n=2, lineterm=""))
