"""Decides which policy and job a run belongs to, and whether it may be changed."""

import re

from sparktune.api.base import JOB_UID_LABEL, OPT_IN_LABEL, TRIAL_LABEL
from sparktune.api.policy import PolicySpec, Selector
from sparktune.backends.registry import backend_of, schedule_of, trial_kinds
from sparktune.errors import UserError
from sparktune.kube.client import POD
from sparktune.kube.informers import Selection
from sparktune.spark.capacity import matches
from sparktune.spark.documents import Json, dig

_TRACKING_KEYS = re.compile(
    r"argocd\.argoproj\.io/(tracking-id|instance)|\w+\.toolkit\.fluxcd\.io/name|meta\.helm\.sh/.*"
)
_LABEL_NAME = r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"([a-z0-9]([-.a-z0-9]{{0,251}}[a-z0-9])?/)?{_LABEL_NAME}")
_LABEL_VALUE = re.compile(f"({_LABEL_NAME})?")
_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}
_DEPLOY_TOOLS = ("argocd", "kustomize-controller", "helm")


def selects(policy: PolicySpec, labels: dict[str, str] | None) -> bool:
    """Trials inherit their job's labels, and are never selected."""
    labels = labels or {}
    return (
        not labels.keys() & {TRIAL_LABEL, JOB_UID_LABEL}
        and policy.selector.match_labels.items() <= labels.items()
        and all(matches(each.document(), labels) for each in policy.selector.match_expressions or [])
    )


def to_watch(policy: PolicySpec, namespace: str) -> set[Selection]:
    """Returns what `selects` does, in the API server's terms."""
    labels = _label_selector(policy.selector)
    pods = Selection(POD, namespace, f"{labels},spark-role")
    return {pods, *(Selection(kind, namespace, labels) for kind in trial_kinds())}


def _label_selector(selector: Selector) -> str:
    requirements = [(key, "In", [value]) for key, value in sorted(selector.match_labels.items())]
    requirements += [(each.key, each.operator, each.values or []) for each in selector.match_expressions or []]
    terms = [f"!{TRIAL_LABEL}", f"!{JOB_UID_LABEL}"]
    for key, operator, values in requirements:
        if not _LABEL_KEY.fullmatch(key) or not all(map(_LABEL_VALUE.fullmatch, values)):
            raise UserError("InvalidSpec", f"spec.selector: {key!r} or its value is not valid in a Kubernetes label")
        terms.append(_OPERATORS[operator].format(key=key, values=",".join(values)))
    return ",".join(terms)


def job_of(policy: PolicySpec, run: Json) -> str | None:
    named: str | None = dig(run, "metadata", "labels", policy.group_by or "")
    if named := named or schedule_of(run):
        return named
    return run["metadata"].get("name") if _managed_by_deploy_tool(run) else backend_of(run).job_of(run)


def why_advice_only(run: Json) -> str | None:
    if reason := backend_of(run).why_unchangeable(run):
        return reason
    if _managed_by_deploy_tool(run):
        return "Argo CD, Flux or Helm manages it directly, and would rerun it to undo a change"
    if dig(run, "metadata", "labels", OPT_IN_LABEL) != "true":
        return f'its runs lack the label {OPT_IN_LABEL}: "true"'
    return None


def _managed_by_deploy_tool(run: Json) -> bool:
    """A schedule's runs and Spark's pods inherit tracking labels, but no tool compares them with a manifest."""
    metadata = run["metadata"]
    keys = [*(metadata.get("labels") or {}), *(metadata.get("annotations") or {})]
    managers = [entry.get("manager", "") for entry in metadata.get("managedFields") or []]
    return not (schedule_of(run) or run.get("kind") == POD.name) and (
        any(map(_TRACKING_KEYS.fullmatch, keys))
        or any(manager.startswith(_DEPLOY_TOOLS) for manager in managers)
        # Argo CD before version 3 tracks by this label alone.
        or ("app.kubernetes.io/instance" in keys and not metadata.get("ownerReferences"))
    )
