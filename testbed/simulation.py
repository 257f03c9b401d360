"""Drives the real study code against a job that is a formula, on a simulated clock."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sparktune.api.job import JobSpec
from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import Cause, Trial, TrialSpec, TrialStatus
from sparktune.backends.kubeflow import Kubeflow
from sparktune.search.experience import ExperienceStore
from sparktune.search.plan import Plan
from sparktune.search.sampling import explore
from sparktune.search.strategy import load_strategy
from sparktune.spark.application import Application
from sparktune.spark.capacity import Capacity
from sparktune.spark.prices import Prices
from sparktune.tuning.decide import Suggest
from sparktune.tuning.lifecycle import Runner, Supervisor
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


def application_of(spec: dict[str, Any], local_threads: int | None = None) -> Application:
    return replace(Kubeflow(spec).application, local_threads=local_threads)


def plan_for(application: dict[str, Any] = APPLICATION, capacity: Capacity | None = None, **spec: Any) -> Plan:
    workload = {"template": application, "safeToRerun": True} | spec.pop("workload", {})
    job = JobSpec.parse({"workload": workload, **spec})
    return Kubeflow.of({"spec": application}).plan(job, Prices(), capacity or Capacity())


def strategy_of(experience: ExperienceStore | None = None) -> Suggest:
    """Suggests as the plan's own strategy does."""
    known = experience or ExperienceStore()
    return lambda request: load_strategy(request.plan.spec.strategy, known.prior_for(request)).suggest(request)


def simulate(study: Study, job: Callable[[TrialSpec], Run], suggest: Suggest = explore) -> tuple[Study, Result]:
    return Simulator(job).run_to_end(study, suggest)


class Simulator(Runner):
    lookahead_seconds = 1

    def __init__(self, job: Callable[[TrialSpec], Run], noise: float | None = None) -> None:
        """`noise` is what earlier tunings have shown."""
        self._job, self._noise = job, noise

    def record(self, study: Study, spec: TrialSpec) -> Trial:
        name = f"{study.plan.spec.seed}-{spec.number}"
        return Trial(name=f"trial-{name}", uid=name, spec=spec.model_copy(update={"noise": self._noise}))

    def run(self, study: Study, trial: Trial, supervise: Supervisor) -> TrialStatus:
        run, size = self._job(trial.spec), study.plan.size(trial.settings).total

        def after(seconds: float) -> TrialStatus:
            return TrialStatus(
                run_seconds=seconds,
                wall_seconds=seconds,
                core_hours=size.cores * seconds / 3600,
                gib_hours=size.memory_mib / 1024 * seconds / 3600,
                neighbour_cpu=run.neighbour_cpu,
                node_cpu=run.node_cpu,
            )

        unstopped, end = 0.0, run.seconds
        if supervise(after(end)):
            while end - unstopped > self.lookahead_seconds / 2:
                middle = (unstopped + end) / 2
                unstopped, end = (unstopped, middle) if supervise(after(middle)) else (middle, end)
            return after(end).ended(*supervise(after(end)))
        status = after(end).ended(run.cause)
        if not status.cause:
            status.seconds, status.checksum, status.memory_loss = run.seconds, run.checksum, run.memory_loss
            status.metrics = run.metrics
        return status

    def save(self, trial: Trial, status: TrialStatus) -> None:
        pass

    def redact(self, message: str) -> str:
        return message

    def elapsed_seconds(self, study: Study, status: TrialStatus) -> float:
        return study.elapsed_seconds + status.wall_seconds
