"""A recurring job's ConfigMap: advice that is marked as unproven, or the settings that its runs are given."""

from dataclasses import replace

from sparktune.api.history import Finding
from sparktune.backends.base import Backend
from sparktune.backends.results import result_files
from sparktune.controllers import config_maps
from sparktune.controllers.policy.resource import Policy
from sparktune.search.plan import Plan

_HEADINGS = {
    "Unproven": "UNPROVEN: no run has tried these settings.",
    "Improved": "Confirmed on this job's own runs.",
    "Deadline": "The size that holds the deadline at today's input.",
    "Rescued": "Without these settings the job runs out of memory.",
}


def publish(policy: Policy, name: str, source: Backend, plan: Plan, finding: Finding, verdict: str) -> None:
    source = replace(source, scheduled=plan.spec.workload.application_ref is not None)
    reasons = [f"{key}={value}: {finding.reasons.get(key, '')}" for key, value in finding.settings.items()]
    text = "\n".join([_HEADINGS[verdict], *reasons] if reasons else ["There is nothing to change so far."])
    files = result_files(source, plan, finding.settings) | {"why.txt": f"{text}\n"}
    found = config_maps.existing(policy, name, policy.owns)
    config_maps.write(policy, found, policy.owned_metadata(name), verdict, files)
