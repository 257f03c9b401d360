"""Drives the real study code against a job that is a formula, on a simulated clock."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sparktune.api.job import JobSpec
from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Cause, Trial, TrialSpec, TrialStatus
from sparktune.backends.source import Source
from sparktune.search.plan import Plan, make_plan
from sparktune.spark.prices import Prices
from sparktune.search.sampling import explore
from sparktune.spark.capacity import Capacity
from sparktune.tuning import supervision
from sparktune.tuning.decide import Proposer, next_action
from sparktune.tuning.result import Result
from sparktune.tuning.study import Study

APPLICATION = {
    "type": "Scala",
    "mode": "cluster",
    "sparkVersion": "4.0.4",
    "image": "spark:4.0.4",
    "mainClass": "example.Nightly",
    "mainApplicationFile": "local:///opt/nightly.jar",
    "driver": {"cores": 1, "memory": "2g", "serviceAccount": "spark"},
    "executor": {"instances": 4, "cores": 2, "memory": "4g"},
}
_LOOK_SECONDS = 1


@dataclass(frozen=True)
class Run:
    """What a run would do if nothing stopped it."""

    seconds: float
    cause: Cause | None = None
    memory_loss: Cause | None = None
    neighbour_cpu: float | None = None
    node_cpu: float | None = None
    checksum: str | None = None
    metrics: RunMetrics | None = None


def plan_for(application: dict[str, Any] = APPLICATION, capacity: Capacity | None = None, **spec: Any) -> Plan:
    workload = {"template": application, "safeToRerun": True} | spec.pop("workload", {})
    source = Source.of({"kind": "SparkApplication", "spec": application})
    return make_plan(JobSpec.parse({"workload": workload, **spec}), source, Prices(), capacity or Capacity())


def simulate(study: Study, job: Callable[[TrialSpec], Run], propose: Proposer = explore) -> tuple[Study, Result]:
    while isinstance(action := next_action(study, propose), TrialSpec):
        name = f"{study.plan.spec.seed}-{action.number}"
        study = _run(study, Trial(name=f"trial-{name}", uid=name, spec=action), job(action))
    assert isinstance(action, Result)
    return study, action


def _run(study: Study, trial: Trial, run: Run) -> Study:
    size = study.plan.size(trial.spec.settings).total

    def after(seconds: float) -> Study:
        status = TrialStatus(
            run_seconds=seconds,
            wall_seconds=seconds,
            core_hours=size.cores * seconds / 3600,
            gib_hours=size.memory_mib / 1024 * seconds / 3600,
            neighbour_cpu=run.neighbour_cpu,
            node_cpu=run.node_cpu,
        )
        return Study(study.plan, [*study.trials, trial.with_status(status)], study.elapsed_seconds + seconds)

    def stop_at(seconds: float) -> tuple[Cause, str] | None:
        then = after(seconds)
        return supervision.stop_cause(then, then.trials[-1], _LOOK_SECONDS)

    end = run.seconds
    if stop := stop_at(end):
        unstopped = 0.0
        while end - unstopped > _LOOK_SECONDS / 2:
            middle = (unstopped + end) / 2
            unstopped, end = (unstopped, middle) if stop_at(middle) else (middle, end)
        stop = stop_at(end)
    study = after(end)
    status = study.trials[-1].status.ended(*stop or (run.cause, None))
    if not status.cause:
        status.seconds, status.checksum, status.memory_loss = run.seconds, run.checksum, run.memory_loss
        status.metrics = run.metrics
    status = supervision.review(study, trial.with_status(status))
    return replace(study, trials=[*study.trials[:-1], trial.with_status(status)])
