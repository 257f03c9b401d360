"""Finds the confirmed results of SparkTuningJobs, and decides whether a policy in Apply mode may give them to runs."""

from contextlib import suppress
from dataclasses import dataclass, replace

from sparktune import safety
from sparktune.analysis.memory import need_after
from sparktune.api.history import Evaluation, HistorySpec, Origin
from sparktune.api.policy import PolicySpec
from sparktune.api.status import Verdict
from sparktune.backends import registry
from sparktune.backends.base import ResourceBackend
from sparktune.controllers.job import baseline
from sparktune.controllers.job.resource import Job, read_trials
from sparktune.controllers.kinds import JOB
from sparktune.controllers.policy import selection
from sparktune.controllers.policy.history import Policy
from sparktune.controllers.policy.production_runs import fingerprint_of
from sparktune.controllers.services import Services
from sparktune.errors import UserError
from sparktune.policy import machine
from sparktune.search.plan import Plan
from sparktune.spark.capacity import Capacity
from sparktune.spark.documents import dig
from sparktune.tuning.study import Study


@dataclass(frozen=True)
class ConfirmedResult:
    job: str
    source: ResourceBackend
    """The SparkTuningJob tuned this application."""
    evaluation: Evaluation
    evidence: safety.Evidence
    """The evidence comes from its trials of the user's own settings."""
    schedule: str | None
    """This names the schedule that was tuned, if the policy selects its runs."""


def confirmed_results(services: Services, policy: Policy) -> dict[str | None, ConfirmedResult]:
    """Returns the results by schedule. The one that the policy names is under None."""
    jobs, named, found = policy.cluster.search(JOB, policy.namespace), policy.spec.result_of, {}
    for body in sorted(jobs, key=lambda body: body["metadata"]["creationTimestamp"]):
        reference = dig(body, "spec", "workload", "applicationRef") or {}
        schedule = reference["name"] if registry.is_schedule(reference.get("kind")) else None
        wanted = body["metadata"]["name"] == named if named else schedule
        if wanted and dig(body, "status", "verdict") in (Verdict.IMPROVED, Verdict.RESCUED):
            with suppress(UserError):
                result = _confirmed(services, policy.spec, Job(policy.cluster, body), schedule)
                found[None if named else schedule] = result
    return found


def _confirmed(services: Services, policy: PolicySpec, job: Job, schedule: str | None) -> ConfirmedResult:
    source = baseline.read_source(job, services.config.spark_image, started=True)
    plan, status = source.plan(job.spec, services.prices, Capacity()), job.status
    evaluation = Evaluation(
        settings=plan.with_bounds({change.key: change.after for change in status.changes}),
        reasons={change.key: f"From SparkTuningJob {job.name}: {change.reason}" for change in status.changes},
        origin=Origin.JOB if status.verdict == Verdict.IMPROVED else Origin.RESCUE,
    )
    if status.verdict == Verdict.IMPROVED and status.best and status.baseline:
        evaluation.time_ratio = status.best.seconds / status.baseline.seconds
        evaluation.cost_ratio = status.best.cost / status.baseline.cost
    body = registry.find_schedule(job.cluster, job.namespace, schedule) if schedule else None
    labels = dig(body, "metadata", "labels") or {}
    if not body or not selection.selects(policy, labels) or labels.get(policy.group_by):
        schedule = None
    return ConfirmedResult(job.name, source, evaluation, Study(plan, read_trials(job)).evidence, schedule)


def apply(history: HistorySpec, policy: PolicySpec, plan: Plan, result: ConfirmedResult | None) -> str | None:
    """Applies the result, or returns why it cannot."""
    progress, limited = history.progress, policy.limits.cores or policy.limits.memory
    if result is None and progress.good.origin == Origin.RESCUE:
        return None  # Deleting a finished SparkTuningJob must not bring the failures back.
    obstacle = None
    if result is None:
        obstacle = "No SparkTuningJob has a confirmed result for it."
    elif not _still_describes(result, history):
        obstacle = f"Its settings have changed since SparkTuningJob {result.job} tuned it."
    elif violations := safety.check(plan.baseline, result.evaluation.settings, _evidence(history, plan, result)):
        obstacle = f"The result of {result.job} is not safe, so tune it again. {violations[0]}."
    elif limited and (violation := plan.capacity_violation(result.evaluation.settings)):
        obstacle = f"The result of {result.job} is not applied: {violation}."
    elif result.evaluation.settings in progress.withdrawn:
        obstacle = f"The result of {result.job} was withdrawn, after runs with it failed or were slow."
    machine.apply_result(history, policy, result.evaluation if result and not obstacle else None)
    return obstacle


def _still_describes(result: ConfirmedResult, history: HistorySpec) -> bool:
    """A rescue holds until the user changes the job's size. Any other result holds until they change any setting."""
    tuned, progress = fingerprint_of(result.source), history.progress
    is_rescue = result.evaluation.origin == Origin.RESCUE
    return tuned.sizes == progress.sizes if is_rescue else tuned.settings == progress.fingerprint


def _evidence(history: HistorySpec, plan: Plan, result: ConfirmedResult) -> safety.Evidence:
    """Adds what production runs of the user's own settings have shown to the evidence of the tuning."""
    need = result.evidence.memory
    own = [run.status for run in history.runs if not run.settings and run.status.outcome]
    for status in own if need.readings else []:
        need = need_after(need, plan.baseline, status)
    ran_out = need.ran_out or history.progress.need.ran_out
    return replace(result.evidence, memory=need.model_copy(update={"ran_out": ran_out}), in_force=True)
