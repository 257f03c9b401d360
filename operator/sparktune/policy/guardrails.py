"""Decides what may be tried on a production run."""

import statistics
from dataclasses import replace

from sparktune import safety
from sparktune.api.history import Evaluation, HistorySpec, MemoryNeed
from sparktune.api.job import ApplicationRef, JobSpec, ParameterSpec, Workload
from sparktune.api.policy import PolicySpec
from sparktune.api.trial import Outcome, Role
from sparktune.policy.comparison import references
from sparktune.policy.profiles import profiles
from sparktune.search.plan import Plan, make_plan
from sparktune.search.strategy import Observation, Origin
from sparktune.search.strides import PolicyRequest
from sparktune.spark import catalogue
from sparktune.spark.application import ROLES, Application
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import Settings
from sparktune.spark.documents import digest
from sparktune.spark.prices import Prices

_MIN_READINGS = 3
# A trial can find out that these are too small at no cost, and a production run cannot.
_OVERHEADS = [f"spark.{role}.memoryOverhead{form}" for role in ROLES for form in ("", "Factor")]
_UNMEASURED = (catalogue.DRIVER_MEMORY, *_OVERHEADS)
# On a heavier day than any seen, these could fill a heap.
_ONLY_IF_NAMED = (catalogue.BROADCAST_THRESHOLD, catalogue.MEMORY_FRACTION)
_ONLY_IF_MEASURED = (catalogue.EXECUTOR_MEMORY, catalogue.OFF_HEAP)


def plan_for(policy: PolicySpec, own: Application, schedule: str | None, prices: Prices, capacity: Capacity) -> Plan:
    pinned = ParameterSpec(pinned=True)
    reference = ApplicationRef(name=schedule) if schedule else None
    spec = JobSpec(
        # A policy acts only on runs that have ended, whatever the job looks like.
        workload=Workload(application_ref=reference, template=None if reference else {}, runs_to_completion=True),
        objective=policy.objective,
        limits=policy.limits,
        parameters=dict.fromkeys(_ONLY_IF_NAMED, pinned) | policy.parameters | dict.fromkeys(_UNMEASURED, pinned),
        model=policy.model,
    )
    plan = make_plan(spec, own, prices, capacity)
    # The threshold is not searched, but a finding may bring it back up to Spark's default.
    unpinned = {catalogue.BROADCAST_THRESHOLD} - policy.parameters.keys()
    parameters = {key: value for key, value in spec.parameters.items() if key not in unpinned}
    return replace(plan, spec=spec.model_copy(update={"parameters": parameters}))


def evidence_of(history: HistorySpec, plan: Plan) -> safety.Evidence:
    """Returns what the job's runs have shown. In production, a user's range cannot replace a memory measurement."""
    need, runs = history.progress.need, [run for run in history.runs if run.fingerprint == history.progress.fingerprint]
    return safety.Evidence(
        named={key: asked for key, asked in plan.named.items() if key not in _ONLY_IF_MEASURED},
        memory=need if need.readings >= _MIN_READINGS else MemoryNeed(ran_out=need.ran_out),
        metrics=[run.status.complete_metrics for run in runs if run.completed and run.status.complete_metrics],
        nodes_ran_out=any(run.status.executors_started is not None for run in runs),
    )


def violations(history: HistorySpec, plan: Plan, settings: Settings) -> list[safety.Violation]:
    """Returns the reasons, if any, why settings that were chosen earlier may not be given to another run."""
    evidence = replace(evidence_of(history, plan), in_force=settings == history.progress.good.settings)
    return safety.check(plan.baseline, settings, evidence)


def broken_by(app: Application, settings: Settings) -> list[safety.Violation]:
    """Returns the violations that `app` causes in settings that have passed the whole safety check before."""
    allowed = safety.Evidence(dict.fromkeys(settings, safety.Range(low=1e-9)))
    return [violation for violation in safety.check(app, settings, allowed) if violation.lasting]


def latest_of_each(evaluations: list[Evaluation]) -> list[Evaluation]:
    return list({frozenset(each.settings.items()): each for each in evaluations}.values())


def request_for(plan: Plan, history: HistorySpec, for_advice: bool = False) -> PolicyRequest:
    """Builds the search's input. The reference runs, which must exist, scale each evaluation to today's work."""

    def searched(settings: Settings) -> Settings:
        return {key: value for key, value in settings.items() if key in plan.space}

    progress, good, runs = history.progress, history.progress.good, references(history)
    plan = plan.reaching(each.settings for each in [*progress.tried, good] if each.origin == Origin.DIAGNOSIS)
    seconds = statistics.median(run.status.seconds or 1 for run in runs) / good.time_ratio
    cost = statistics.median(run.status.cost or 1e-12 for run in runs) / good.cost_ratio
    latest = next((run.status for run in reversed(runs) if run.status.complete_metrics), runs[-1].status)
    metrics = latest.metrics and latest.metrics.model_copy(update={"profile": None})
    observations = []
    for number, evaluation in enumerate(latest_of_each([Evaluation(), *progress.tried, good])):
        status = latest.model_copy(update={"outcome": evaluation.outcome, "memory_loss": None})
        status.seconds, status.cost = seconds * evaluation.time_ratio, cost * evaluation.cost_ratio
        status.metrics = metrics if evaluation.outcome == Outcome.SUCCEEDED else None
        role = Role.STEP if evaluation.settings else Role.BASELINE
        uid = digest([plan.workload_key, progress.fingerprint, evaluation.settings], 24)
        observations.append(Observation(uid, number, role, searched(evaluation.settings), status, evaluation.origin))
    evidence = replace(evidence_of(history, plan), step_from=None if for_advice else searched(good.settings))
    return PolicyRequest(
        plan, observations, evidence, in_force=searched(good.settings), runs=profiles(history), tried=progress.tried
    )
