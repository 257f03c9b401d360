"""A plan and its trials so far."""

from dataclasses import dataclass, replace
from functools import cached_property

from sparktune import safety
from sparktune.analysis.memory import need_after
from sparktune.api.history import MemoryNeed
from sparktune.api.trial import Cause, Outcome, Role, Trial
from sparktune.search.ranking import Ranking
from sparktune.search.strategy import Observation, SuggestionRequest
from sparktune.tuning.config import PROOF


@dataclass(frozen=True)
class Study(Ranking[Trial]):
    elapsed_seconds: float = 0

    @cached_property
    def evidence(self) -> safety.Evidence:
        """Only runs of the user's own settings count, so that what is safe does not shift with each step."""
        own, need = [trial.status for trial in self.trials if not trial.settings], MemoryNeed()
        for status in own:
            need = need_after(need, self.plan.baseline, status)
        waited = (Cause.EXECUTORS_UNSCHEDULABLE, Cause.FEWER_EXECUTORS)
        return safety.Evidence(
            self.plan.named,
            need,
            [run.complete_metrics for run in own if run.complete_metrics and run.outcome == Outcome.SUCCEEDED],
            nodes_ran_out=any(trial.status.cause in waited for trial in self.trials),
        )

    def _evidence(self) -> safety.Evidence:
        return self.evidence

    @cached_property
    def running(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status.outcome is None]

    @cached_property
    def under_this_budget(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.spec.budget_key == self.plan.budget_key]

    def buys_time(self, candidate: Trial) -> bool:
        """Tells whether a candidate's merit in a tuning for cost is to meet a deadline that the baseline missed."""
        baseline = self.baseline
        if not (baseline and self.plan.minimizes_cost and self.is_late(baseline)):
            return False
        return self.objective(candidate) > self.objective(baseline) * (1 - PROOF.least_cost_gain_when_late)

    def made(self, role: Role) -> int:
        return sum(trial.role == role and trial.spec.repeats is None for trial in self.trials)

    def with_trial(self, trial: Trial) -> "Study":
        """Replaces the trial of that name, or adds it."""
        return replace(self, trials=list({each.name: each for each in [*self.trials, trial]}.values()))

    def request(self) -> SuggestionRequest:
        observations = [
            Observation(t.uid, t.spec.number, t.role, t.settings, t.status, t.spec.origin, t.spec.reasons, t.spec.load)
            for t in self.trials
        ]
        steps_left = max(0, self.plan.spec.budget.steps - self.made(Role.STEP))
        return SuggestionRequest(self.plan, observations, self.evidence, steps_left)
