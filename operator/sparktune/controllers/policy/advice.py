"""A recurring job's ConfigMap: advice that is marked as unproven, or the settings that its runs are given."""

from dataclasses import replace

from sparktune.api.history import Evaluation
from sparktune.controllers.job.output import VERDICT_ANNOTATION
from sparktune.controllers.policy.resource import Policy
from sparktune.errors import UserError
from sparktune.kube.client import CONFIG_MAP, Conflict
from sparktune.policy.identity import SCHEDULE
from sparktune.search.plan import Plan
from sparktune.tuning.result import result_files

_HEADINGS = {
    "Unproven": "UNPROVEN: no run has tried these settings.",
    "Improved": "Confirmed on this job's own runs.",
    "Deadline": "The size that holds the deadline at today's input.",
    "Rescued": "Without these settings the job runs out of memory.",
}


def publish(policy: Policy, name: str, plan: Plan, finding: Evaluation, verdict: str) -> None:
    if plan.spec.workload.application_ref:
        plan = replace(plan, source=replace(plan.source, kind=SCHEDULE))
    heading = _HEADINGS[verdict]
    reasons = [f"{key}={value}: {finding.reasons.get(key, '')}" for key, value in finding.settings.items()]
    text = "\n".join([heading, *reasons] if reasons else ["There is nothing to change so far."])
    body = {
        "metadata": policy.owned_metadata(name),
        "data": result_files(plan, finding.settings) | {"why.txt": f"{text}\n"},
    }
    body["metadata"]["annotations"] = {VERDICT_ANNOTATION: verdict}
    if policy.cluster.create(CONFIG_MAP, policy.namespace, body):
        return
    existing = policy.cluster.get(CONFIG_MAP, policy.namespace, name)
    if existing and not policy.owns(existing):
        raise UserError("OutputTaken", f"ConfigMap {name} belongs to someone else")
    kept = {key: existing["metadata"][key] for key in ("namespace", "resourceVersion")} if existing else None
    if not (kept and policy.cluster.replace(CONFIG_MAP, body | {"metadata": body["metadata"] | kept})):
        raise Conflict
