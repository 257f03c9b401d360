"""Drives the real policy code over the runs of a recurring job that is a formula."""

from collections.abc import Callable
from dataclasses import dataclass

from sparktune.api.history import Choice, HistorySpec, ProductionRun
from sparktune.api.metrics import RunMetrics
from sparktune.api.policy import PolicySpec
from sparktune.api.trial import Cause, TrialStatus
from sparktune.recurring import course
from sparktune.recurring.care import plan_for
from sparktune.recurring.identity import fingerprint
from sparktune.spark.application import Application, Json
from sparktune.spark.capacity import Capacity
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import footprint
from sparktune.spark.source import Source
from sparktune.study.plan import Prices


@dataclass(frozen=True)
class Ran:
    seconds: float
    cause: Cause | None = None
    work: float | None = None
    metrics: RunMetrics | None = None


def carefully(brief):
    """With the starting model alone."""
    from sparktune.learning import careful
    from sparktune.learning.experience import Memory

    return careful.propose(brief, Memory())


class Production:
    def __init__(self, application: Json, propose: course.Proposer = carefully, **policy) -> None:
        self.history, self._propose = HistorySpec(job="nightly"), propose
        self.edit(application, **policy)

    def edit(self, application: Json, **policy) -> None:
        self.policy = PolicySpec.parse({"selector": {}, "mode": "Tune", "objective": {"minimize": "cost"}} | policy)
        self.plan = plan_for(self.policy, Source(application), None, Prices(), Capacity())
        self._fingerprint = fingerprint(self.plan.original)

    def begin(self) -> ProductionRun:
        history, choice = self.history, Choice()
        if history.progress.fingerprint == self._fingerprint:
            course.follow_policy(history, self.policy, self.plan)
            choice = course.next_choice(history, self.policy, self.plan, self._propose)
        name = f"run-{history.seen}"
        fields = {"purpose": choice.purpose, "settings": choice.settings, "fingerprint": self._fingerprint}
        course.begin(history, run := ProductionRun(name=name, uid=name, number=history.seen, **fields))
        course.follow_policy(history, self.policy, self.plan)
        return run

    def end(self, run: ProductionRun, job: Callable[[Application], Ran]) -> ProductionRun:
        app = with_settings(self.plan.original, run.settings)
        ran = job(app)
        status = TrialStatus(run_seconds=ran.seconds, cost=cost_of(app, ran.seconds), metrics=ran.metrics)
        run.status = status.model_copy(update={"seconds": None if ran.cause else ran.seconds}).ended(ran.cause)
        run.work, run.work_kind = ran.work, "Annotation" if ran.work else None
        course.end(self.history, self.policy, self.plan, run)
        return run

    def run(self, job: Callable[[Application], Ran]) -> ProductionRun:
        return self.end(self.begin(), job)


def cost_of(app: Application, seconds: float) -> float:
    return Prices().a_second(footprint(app).total) * seconds
