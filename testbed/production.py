"""Drives the real policy code over a simulated recurring job, whose run times come from a formula."""

from collections.abc import Callable
from dataclasses import dataclass

from sparktune.api.history import Choice, HistorySpec, ProductionRun
from sparktune.api.metrics import RunMetrics
from sparktune.api.policy import PolicySpec
from sparktune.api.trial import Cause, TrialStatus
from sparktune.policy import machine
from sparktune.policy.guardrails import plan_for
from sparktune.policy.identity import fingerprint
from sparktune.search.experience import ExperienceStore
from sparktune.search.strategy import load_strategy
from sparktune.spark.application import Application
from sparktune.spark.capacity import Capacity
from sparktune.spark.documents import Json
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import footprint
from sparktune.spark.prices import Prices
from testbed.simulation import application_of


@dataclass(frozen=True)
class Ran:
    seconds: float
    cause: Cause | None = None
    work: float | None = None
    metrics: RunMetrics | None = None
    executors_started: int | None = None


def safe_search_step(request):
    """Suggests a step with no experience other than the starting model."""
    return load_strategy("safe", ExperienceStore()).suggest(request)


class Production:
    def __init__(self, application: Json, propose: machine.Suggest = safe_search_step, **policy) -> None:
        self.history, self._propose, self._last_plan = HistorySpec(job="nightly"), propose, None
        self.edit(application, **policy)

    def edit(self, application: Json, **policy) -> None:
        self.policy = PolicySpec.parse({"selector": {}, "mode": "Tune", "objective": {"minimize": "cost"}} | policy)
        self.plan = plan_for(self.policy, application_of(application), None, Prices(), Capacity())
        self._edited = True

    def begin(self, work: float | None = None) -> ProductionRun:
        history, choice = self.history, Choice()
        if self._last_plan:
            # As in the operator, the decision is made from the last run, before anyone has seen an edit.
            original = self._last_plan.original
            plan = plan_for(self.policy, original, None, Prices(), Capacity()) if self._edited else self.plan
            machine.follow_policy(history, self.policy, plan)
            machine.withdraw_if_unsafe(history, self.policy, plan)
            next_run = machine.next_choice(history, self.policy, plan, self._propose)
            history.decision = machine.decision_of(history, plan, next_run)
            choice = machine.choice_for(history.decision, machine.policy_key(self.policy), self.plan.original, work)
        name, own = f"run-{history.seen}", fingerprint(self.plan.original)
        fields = {"purpose": choice.purpose, "settings": choice.settings}
        fields |= {"fingerprint": own.settings, "sizes": own.sizes, "code": own.code}
        run = ProductionRun(name=name, uid=name, number=history.seen, **fields)
        machine.begin(history, self.policy, run, own)
        machine.follow_policy(history, self.policy, self.plan)
        self._last_plan, self._edited = self.plan, False
        return run

    def end(self, run: ProductionRun, job: Callable[[Application], Ran]) -> ProductionRun:
        app = with_settings(self.plan.original, run.settings)
        ran = job(app)
        status = TrialStatus(run_seconds=ran.seconds, cost=cost_of(app, ran.seconds), metrics=ran.metrics)
        status.executors_started, status.disturbed = ran.executors_started, ran.executors_started is not None or None
        run.status = status.model_copy(update={"seconds": None if ran.cause else ran.seconds}).ended(ran.cause)
        run.work, run.work_kind = ran.work, "Annotation" if ran.work else None
        machine.end(self.history, self.policy, self.plan, run)
        return run

    def run(self, job: Callable[[Application], Ran], work: float | None = None) -> ProductionRun:
        """`work` is what the run's annotation tells the webhook."""
        return self.end(self.begin(work), job)


def cost_of(app: Application, seconds: float) -> float:
    return Prices().per_second(footprint(app).total) * seconds
