"""A plan and its trials so far, and the questions that every decision asks of them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from sparktune import safety
from sparktune.analysis.memory import need_after
from sparktune.analysis.relevance import IDLE, relevance
from sparktune.api.history import MemoryNeed
from sparktune.api.trial import Cause, Outcome, Role, Trial
from sparktune.search.plan import Plan
from sparktune.spark.catalogue import Settings

MOST_SLOWDOWN = 1.1
"""How much slower than the baseline a cost result may be when there is no deadline."""

NOISE = 0.03
"""Single runs that differ by less than this share cannot be told apart."""

SEARCH_ROLES = (Role.TRAINING, Role.STEP)


def measured(trial: Trial) -> bool:
    """It ran to its end, and its time can be trusted."""
    return trial.status.outcome == Outcome.SUCCEEDED and not trial.status.disturbed


def is_inconclusive(trial: Trial) -> bool:
    """Its end had nothing to do with its settings, so it is worth running again."""
    return trial.status.outcome in (Outcome.INTERRUPTED, Outcome.NOT_STARTED) or bool(trial.status.disturbed)


def is_trainable(trial: Trial) -> bool:
    return trial.status.outcome not in (None, Outcome.UNSCHEDULABLE) and not is_inconclusive(trial)


def memory_cause(trial: Trial) -> Cause | None:
    return trial.status.cause if trial.status.outcome == Outcome.OUT_OF_MEMORY else trial.status.memory_loss


@dataclass(frozen=True)
class Study:
    plan: Plan
    trials: list[Trial]
    """In order of launch."""
    elapsed_seconds: float = 0
    given_evidence: safety.Evidence | None = None
    """For a policy, which knows more of its job than these trials show."""

    @cached_property
    def evidence(self) -> safety.Evidence:
        """Only runs of the user's own settings count, so that what is safe does not shift with each step."""
        if self.given_evidence:
            return self.given_evidence
        own, need = [trial.status for trial in self.trials if not trial.spec.settings], MemoryNeed()
        for status in own:
            need = need_after(need, self.plan.baseline, status)
        waited = (Cause.EXECUTORS_UNSCHEDULABLE, Cause.FEWER_EXECUTORS)
        return safety.Evidence(
            self.plan.named,
            need,
            [run.complete_metrics for run in own if run.complete_metrics and run.outcome == Outcome.SUCCEEDED],
            nodes_ran_out=any(trial.status.cause in waited for trial in self.trials),
        )

    @cached_property
    def idle_keys(self) -> set[str]:
        """The settings that no run has given anything to act on, other than those that the user names."""
        shown = list(filter(None, (relevance(trial) for trial in self.trials if measured(trial))))
        unnamed = self.plan.space.parameters.keys() - self.plan.named.keys()
        return {key for key in unnamed if shown and all(run.get(key, 1) <= IDLE for run in shown)}

    def constraint_violation(self, settings: Settings) -> str | None:
        """Why these settings may not be run again or published, if so."""
        return self.plan.constraint_violation(settings, replace(self.evidence, step_from=None))

    @cached_property
    def running(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status.outcome is None]

    @cached_property
    def searched(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.spec.role in SEARCH_ROLES]

    @cached_property
    def under_this_budget(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.spec.budget_key == self.plan.budget_key]

    @cached_property
    def baseline(self) -> Trial | None:
        """The first good run of the user's own settings."""
        return next((trial for trial in self.trials if not trial.spec.settings and measured(trial)), None)

    @cached_property
    def reference(self) -> Trial | None:
        """What results are scaled by: the baseline or, while that fails, the first run that works."""
        return self.baseline or next(filter(measured, self.trials), None)

    @cached_property
    def best(self) -> Trial | None:
        return min(self._usable, key=self.score, default=None)

    @cached_property
    def incumbent(self) -> Trial | None:
        """What would be confirmed if the search ended now."""
        return self.preferred(self._usable)

    @cached_property
    def _usable(self) -> list[Trial]:
        return [*filter(None, [self.baseline]), *filter(self.eligible, self.searched)]

    @property
    def allowed_seconds(self) -> float:
        if self.plan.deadline_seconds:
            return self.plan.deadline_seconds
        if self.plan.minimizes_cost and self.baseline:
            return MOST_SLOWDOWN * (self.baseline.status.seconds or 0)
        return math.inf

    def made(self, role: Role) -> int:
        return sum(trial.spec.role == role and trial.spec.repeats is None for trial in self.trials)

    def objective(self, trial: Trial) -> float:
        value = trial.status.cost if self.plan.minimizes_cost else trial.status.seconds
        return max(value or 0, 1e-12)

    def score(self, trial: Trial) -> float:
        """The objective, doubled for a run that is late, so that any in time ranks well before it."""
        late = (trial.status.seconds or 0) > self.allowed_seconds
        return self.objective(trial) * (2 if late else 1)

    def eligible(self, trial: Trial) -> bool:
        """Whether its settings could be published."""
        return (
            measured(trial)
            and not trial.status.memory_loss
            and (trial.status.seconds or 0) <= self.allowed_seconds
            and not self.constraint_violation(trial.spec.settings)
        )

    def preferred(self, trials: list[Trial]) -> Trial | None:
        """Of the runs within noise of the best, the one that adds least to the requests and then changes least.

        Otherwise a lucky second would buy gigabytes that do nothing.
        """

        def burden(trial: Trial) -> tuple[float, int, float]:
            settings = trial.spec.settings
            return max(1, self.plan.price_ratio(settings)), len(settings), self.score(trial)

        lowest = min(map(self.score, trials), default=0)
        return min((trial for trial in trials if self.score(trial) <= lowest * (1 + NOISE)), key=burden, default=None)

    def before(self, trial: Trial) -> "Study":
        earlier = [t for t in self.trials if t.spec.number < trial.spec.number]
        return Study(self.plan, earlier, given_evidence=self.given_evidence)
