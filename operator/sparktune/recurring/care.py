"""What may be tried on a production run, and a history in the form that the learning code takes."""

import statistics
from dataclasses import dataclass

from sparktune.api.history import Finding, MemoryNeed, ProductionRun, Progress
from sparktune.api.job import ApplicationRef, JobSpec, ParameterSpec, Workload
from sparktune.api.policy import PolicySpec
from sparktune.api.trial import Outcome, Role, Trial, TrialSpec
from sparktune.recurring.identity import SCHEDULE
from sparktune.spark.application import ROLES, Application
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import DRIVER_MEMORY, EXECUTOR_CORES, EXECUTOR_MEMORY, Settings
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import heap_mib, overhead_mib
from sparktune.spark.source import Source
from sparktune.study.history import Study
from sparktune.study.plan import Plan, Prices, digest, make_plan

REGRESSION = 1.2
"""A run that takes this many times as long as the user's own settings would have has done harm."""
MEMORY_MARGIN = 1.3
_FEWEST_READINGS = 3
_EXECUTOR_OVERHEAD = "spark.executor.memoryOverhead"
# No run shows how much of these a job needs.
_UNMEASURED = (DRIVER_MEMORY, *(f"spark.{role}.memoryOverhead{form}" for role in ROLES for form in ("", "Factor")))
# On a heavier day than any seen, these could fill a heap.
_ONLY_IF_NAMED = ("spark.sql.autoBroadcastJoinThreshold", "spark.memory.fraction")


def plan_for(policy: PolicySpec, own: Source, schedule: str | None, prices: Prices, capacity: Capacity) -> Plan:
    pinned = ParameterSpec(pinned=True)
    reference = ApplicationRef(kind=SCHEDULE, name=schedule) if schedule else None
    spec = JobSpec(
        workload=Workload(application_ref=reference, template=None if reference else {}),
        objective=policy.objective,
        limits=policy.limits,
        parameters=dict.fromkeys(_ONLY_IF_NAMED, pinned) | policy.parameters | dict.fromkeys(_UNMEASURED, pinned),
        model=policy.model,
    )
    return make_plan(spec, own, prices, capacity)


def need_after(need: MemoryNeed, run: ProductionRun, own: Application) -> MemoryNeed:
    if run.status.memory_loss or run.status.outcome == Outcome.OUT_OF_MEMORY:
        return need.model_copy(update={"ran_out": True})
    if not (run.timed and (metrics := run.status.telling_metrics) and metrics.peak_heap_mib):
        return need
    cores = int(run.settings.get(EXECUTOR_CORES) or own.count(EXECUTOR_CORES))
    # Spark samples the heap now and then, and may miss the moment when every task is at its peak.
    heap = max(metrics.peak_heap_mib, cores * metrics.peak_task_mib)
    return MemoryNeed(
        readings=need.readings + 1,
        heap_mib=max(need.heap_mib, heap),
        heap_a_core_mib=max(need.heap_a_core_mib, heap / cores),
        ran_out=need.ran_out,
    )


def least_heap_mib(own: Application, need: MemoryNeed, cores: int, margin: float = MEMORY_MARGIN) -> float:
    """The user's own heap is always enough, for as many cores as they gave it."""
    theirs = heap_mib(own, "executor") * max(1, cores / own.count(EXECUTOR_CORES))
    if need.ran_out or need.readings < _FEWEST_READINGS:
        return theirs
    return min(theirs, margin * max(need.heap_mib, need.heap_a_core_mib * cores))


def keeps_memory(own: Application, need: MemoryNeed, settings: Settings, margin: float = MEMORY_MARGIN) -> bool:
    if not settings.keys() & {EXECUTOR_MEMORY, EXECUTOR_CORES}:
        return True
    app = with_settings(own, settings)
    cores, own_cores = app.count(EXECUTOR_CORES), own.count(EXECUTOR_CORES)
    # Each core has a Python or R worker of its own, which lives in the overhead.
    workers_fit = own.on_jvm or cores <= own_cores
    workers_fit |= overhead_mib(app, "executor") / cores >= overhead_mib(own, "executor") / own_cores
    return workers_fit and heap_mib(app, "executor") >= least_heap_mib(own, need, cores, margin)


def with_overhead(own: Application, settings: Settings) -> Settings:
    """What lives outside the heap was never measured, so it must not shrink with the heap."""
    kept = overhead_mib(own, "executor")
    shrinks = EXECUTOR_MEMORY in settings and overhead_mib(with_settings(own, settings), "executor") < kept
    return settings | {_EXECUTOR_OVERHEAD: f"{kept}m"} if shrinks else settings


@dataclass(frozen=True)
class Brief:
    study: Study
    """One trial for each set of settings, as if all had done the same work."""
    good: Settings
    need: MemoryNeed
    bold: bool
    """It is for advice, which a person will weigh, and not for a run."""


def brief_of(plan: Plan, progress: Progress, references: list[ProductionRun], bold: bool = False) -> Brief:
    """`references` are recent runs of the good settings."""

    def searched(settings: Settings) -> Settings:
        return {key: value for key, value in settings.items() if key in plan.space}

    good = progress.good
    seconds = statistics.median(run.status.seconds or 1 for run in references) / good.time_ratio
    cost = statistics.median(run.status.cost or 1e-12 for run in references) / good.cost_ratio
    findings = {frozenset(each.settings.items()): each for each in [Finding(), *progress.tried, good]}
    telling = next((run.status for run in reversed(references) if run.status.telling_metrics), references[-1].status)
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
    return Brief(Study(plan, trials), searched(good.settings), progress.need, bold)
