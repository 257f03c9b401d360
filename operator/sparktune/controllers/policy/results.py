"""Confirmed results of SparkTuningJobs, for a policy in Apply mode."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from sparktune import safety
from sparktune.api.history import Evaluation, Origin
from sparktune.api.policy import PolicySpec
from sparktune.api.status import Verdict
from sparktune.backends import registry
from sparktune.backends.base import Backend
from sparktune.controllers.job import baseline
from sparktune.controllers.job.resource import Job, read_trials
from sparktune.controllers.kinds import JOB
from sparktune.controllers.policy import selection
from sparktune.controllers.services import Services
from sparktune.errors import UserError
from sparktune.spark.capacity import Capacity
from sparktune.spark.documents import dig
from sparktune.tuning.study import Study


@dataclass(frozen=True)
class ConfirmedResult:
    job: str
    source: Backend
    """What was tuned."""
    evaluation: Evaluation
    evidence: safety.Evidence
    """What its runs of the user's own settings showed."""
    schedule: str | None
    """The schedule that was tuned, if the policy selects its runs."""


class Results:
    def __init__(self, services: Services, namespace: str) -> None:
        self._services, self._namespace = services, namespace
        self._found: dict[str | None, ConfirmedResult] | None = None

    def forget(self) -> None:
        self._found = None

    def of(self, policy: PolicySpec) -> Mapping[str | None, ConfirmedResult]:
        """Returns the results by schedule. The one that the policy names is under None."""
        if self._found is None:
            jobs, found = self._services.cluster.search(JOB, self._namespace), {}
            for body in sorted(jobs, key=lambda body: body["metadata"]["creationTimestamp"]):
                reference = dig(body, "spec", "workload", "applicationRef") or {}
                schedule = reference["name"] if registry.is_schedule(reference.get("kind")) else None
                wanted = body["metadata"]["name"] == policy.result_of if policy.result_of else schedule
                if wanted and dig(body, "status", "verdict") in (Verdict.IMPROVED, Verdict.RESCUED):
                    with suppress(UserError):
                        result = self._confirmed(policy, Job(self._services.cluster, body), schedule)
                        found[None if policy.result_of else schedule] = result
            self._found = found
        return self._found

    def _confirmed(self, policy: PolicySpec, job: Job, schedule: str | None) -> ConfirmedResult:
        source = baseline.read_source(job, self._services.config.spark_image, started=True)
        plan, status = source.plan(job.spec, self._services.prices, Capacity()), job.status
        evaluation = Evaluation(
            settings=plan.with_bounds({change.key: change.after for change in status.changes}),
            reasons={change.key: f"From SparkTuningJob {job.name}: {change.reason}" for change in status.changes},
            origin=Origin.JOB if status.verdict == Verdict.IMPROVED else Origin.RESCUE,
        )
        if status.verdict == Verdict.IMPROVED and status.best and status.baseline:
            evaluation.time_ratio = status.best.seconds / status.baseline.seconds
            evaluation.cost_ratio = status.best.cost / status.baseline.cost
        body = registry.find_schedule(job.cluster, job.namespace, schedule) if schedule else None
        selected = body and selection.selects(policy, body["metadata"].get("labels"))
        named_otherwise = dig(body, "metadata", "labels", policy.group_by or "")
        evidence = Study(plan, read_trials(job)).evidence
        return ConfirmedResult(
            job.name, source, evaluation, evidence, schedule if selected and not named_otherwise else None
        )
