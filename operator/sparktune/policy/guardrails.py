"""What may be tried on a production run, and a history in the form that the learning code takes."""

import statistics
from dataclasses import dataclass, replace

from sparktune import safety
from sparktune.api.history import Evaluation, HistorySpec, MemoryNeed, ProductionRun
from sparktune.api.job import ApplicationRef, JobSpec, ParameterSpec, Workload
from sparktune.api.policy import PolicySpec
from sparktune.api.trial import Outcome, Role, Trial, TrialSpec
from sparktune.backends.source import Source
from sparktune.policy.identity import SCHEDULE
from sparktune.search.plan import Plan, Prices, digest, make_plan
from sparktune.spark.application import ROLES, Application
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import (
    BROADCAST_THRESHOLD,
    DRIVER_MEMORY,
    EXECUTOR_MEMORY,
    MEMORY_FRACTION,
    OFF_HEAP,
    Settings,
)
from sparktune.tuning.study import Study

REGRESSION = 1.2
"""A run that takes this many times as long as the user's own settings would have has done harm."""
_FEWEST_READINGS = 3
# A trial can find out that these are too small at no cost, and a production run cannot.
_UNMEASURED = (DRIVER_MEMORY, *(f"spark.{role}.memoryOverhead{form}" for role in ROLES for form in ("", "Factor")))
# On a heavier day than any seen, these could fill a heap.
_ONLY_IF_NAMED = (BROADCAST_THRESHOLD, MEMORY_FRACTION)


def plan_for(policy: PolicySpec, own: Source, schedule: str | None, prices: Prices, capacity: Capacity) -> Plan:
    pinned = ParameterSpec(pinned=True)
    reference = ApplicationRef(kind=SCHEDULE, name=schedule) if schedule else None
    spec = JobSpec(
        # A policy acts only on runs that have ended, whatever the job looks like.
        workload=Workload(application_ref=reference, template=None if reference else {}, runs_to_completion=True),
        objective=policy.objective,
        limits=policy.limits,
        parameters=dict.fromkeys(_ONLY_IF_NAMED, pinned) | policy.parameters | dict.fromkeys(_UNMEASURED, pinned),
        model=policy.model,
    )
    return make_plan(spec, own, prices, capacity)


def evidence_of(history: HistorySpec, plan: Plan) -> safety.Evidence:
    """What the job's runs have shown. For production, no range of the user's stands in for a measurement."""
    need, runs = history.progress.need, [run for run in history.runs if run.fingerprint == history.progress.fingerprint]
    return safety.Evidence(
        named={key: asked for key, asked in plan.named.items() if key not in (EXECUTOR_MEMORY, OFF_HEAP)},
        memory=need if need.readings >= _FEWEST_READINGS else MemoryNeed(ran_out=need.ran_out),
        metrics=[run.status.complete_metrics for run in runs if run.completed and run.status.complete_metrics],
        nodes_ran_out=any(run.status.executors_started is not None for run in runs),
    )


def violations(history: HistorySpec, plan: Plan, settings: Settings) -> list[safety.Violation]:
    """Why settings that were chosen earlier may not be given to another run, if so."""
    evidence = replace(evidence_of(history, plan), in_force=settings == history.progress.good.settings)
    return safety.check(plan.baseline, settings, evidence)


def broken_by(app: Application, settings: Settings) -> list[safety.Violation]:
    """What stands against settings that have passed the whole check, now that they are for `app`."""
    allowed = safety.Evidence(dict.fromkeys(settings, safety.Range(low=1e-9)))
    return [violation for violation in safety.check(app, settings, allowed) if violation.lasting]


@dataclass(frozen=True)
class Brief:
    study: Study
    """One trial for each set of settings, as if all had done the same work."""
    good: Settings
    bold: bool
    """It is for advice, which a person will weigh, and not for a run."""


def brief_of(plan: Plan, history: HistorySpec, references: list[ProductionRun], bold: bool = False) -> Brief:
    """`references` are recent runs of the good settings."""

    def searched(settings: Settings) -> Settings:
        return {key: value for key, value in settings.items() if key in plan.space}

    progress, good = history.progress, history.progress.good
    seconds = statistics.median(run.status.seconds or 1 for run in references) / good.time_ratio
    cost = statistics.median(run.status.cost or 1e-12 for run in references) / good.cost_ratio
    findings = {frozenset(each.settings.items()): each for each in [Evaluation(), *progress.tried, good]}
    telling = next((run.status for run in reversed(references) if run.status.complete_metrics), references[-1].status)
    trials = []
    for number, finding in enumerate(findings.values()):
        status = telling.model_copy(
            update={
                "outcome": finding.outcome,
                "memory_loss": None,
                "seconds": seconds * finding.time_ratio,
                "cost": cost * finding.cost_ratio,
                "metrics": telling.metrics if finding.outcome == Outcome.SUCCEEDED else None,
            }
        )
        role = Role.STEP if finding.settings else Role.BASELINE
        spec = TrialSpec(number=number, role=role, settings=searched(finding.settings), origin=finding.origin)
        uid = digest([plan.workload_key, progress.fingerprint, finding.settings], 24)
        trials.append(Trial(name=str(number), uid=uid, spec=spec, status=status))
    evidence = replace(evidence_of(history, plan), step_from=None if bold else searched(good.settings))
    return Brief(Study(plan, trials, given_evidence=evidence), searched(good.settings), bold)
