"""Ranks a job's runs. A tuning's trials and a strategy's observations are ranked in the same way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar

from sparktune import safety
from sparktune.api.trial import SEARCH_ROLES, Role, TrialStatus
from sparktune.search.config import RANKING
from sparktune.search.plan import Plan
from sparktune.spark.catalogue import Settings


class Ranked(Protocol):
    @property
    def role(self) -> Role: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def status(self) -> TrialStatus: ...


T = TypeVar("T", bound=Ranked)


@dataclass(frozen=True)
class Ranking(Generic[T]):
    plan: Plan
    trials: Sequence[T]
    """They are in order of launch."""

    def _evidence(self) -> safety.Evidence:
        raise NotImplementedError

    @cached_property
    def searched(self) -> list[T]:
        return [trial for trial in self.trials if trial.role in SEARCH_ROLES]

    @cached_property
    def baseline(self) -> T | None:
        """The first good run of the user's own settings."""
        return next((trial for trial in self.trials if not trial.settings and trial.status.measured), None)

    @cached_property
    def reference(self) -> T | None:
        """The run that results are scaled by: the baseline or, while that fails, the first run that works."""
        return self.baseline or next((trial for trial in self.trials if trial.status.measured), None)

    @cached_property
    def best(self) -> T | None:
        return min(self._usable, key=self.score, default=None)

    @cached_property
    def incumbent(self) -> T | None:
        """The run whose settings would be confirmed if the search ended now."""
        return self.preferred(self._usable)

    @cached_property
    def _usable(self) -> list[T]:
        return [*filter(None, [self.baseline]), *filter(self.eligible, self.searched)]

    @property
    def allowed_seconds(self) -> float:
        if self.plan.deadline_seconds:
            return self.plan.deadline_seconds
        if self.plan.minimizes_cost and self.baseline:
            return RANKING.max_slowdown * (self.baseline.status.seconds or 0)
        return math.inf

    def is_late(self, trial: T) -> bool:
        return (trial.status.seconds or 0) > self.allowed_seconds

    def objective(self, trial: T) -> float:
        return max((trial.status.cost if self.plan.minimizes_cost else trial.status.seconds) or 0, 1e-12)

    def score(self, trial: T) -> float:
        """A late run's objective is doubled, so that any run in time ranks well before it."""
        return self.objective(trial) * (2 if self.is_late(trial) else 1)

    def constraint_violation(self, settings: Settings) -> str | None:
        """Returns the reason why these settings may not be run again or published, if there is one."""
        if (key := repr(settings)) not in self._checked:
            self._checked[key] = self.plan.constraint_violation(settings, replace(self._evidence(), step_from=None))
        return self._checked[key]

    @cached_property
    def _checked(self) -> dict[str, str | None]:
        """Every look at a run asks about every trial again, and the answers change only with the evidence."""
        if (key := repr(self._evidence())) not in self.plan.checked:
            self.plan.checked.clear()
        return self.plan.checked.setdefault(key, {})

    def eligible(self, trial: T) -> bool:
        """Says whether its settings could be published."""
        sound = trial.status.measured and not trial.status.memory_loss and not self.is_late(trial)
        return sound and not self.constraint_violation(trial.settings)

    def preferred(self, trials: list[T]) -> T | None:
        """Of the runs within noise of the best, returns the one that adds least to the requests, then changes least.

        Otherwise a lucky second would buy gigabytes that do nothing.
        """
        lowest = min(map(self.score, trials), default=0)
        return min(
            (trial for trial in trials if self.score(trial) <= lowest * (1 + RANKING.noise)),
            key=lambda trial: (max(1, self.plan.price_ratio(trial.settings)), len(trial.settings), self.score(trial)),
            default=None,
        )

    def before(self, trial: T) -> Self:
        return replace(self, trials=self.trials[: self.trials.index(trial)])
