"""What a tuning may still spend: launches, time and core-hours."""

import math
from dataclasses import dataclass

from sparktune.api.trial import Role
from sparktune.spark import units
from sparktune.spark.catalogue import Settings
from sparktune.tuning.config import PROOF, TUNING
from sparktune.tuning.sequential_test import LEAST_GAIN
from sparktune.tuning.study import Study


@dataclass(frozen=True)
class Amount:
    seconds: float = 0
    core_hours: float = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.seconds + other.seconds, self.core_hours + other.core_hours)

    def __mul__(self, count: float) -> "Amount":
        return Amount(self.seconds * count, self.core_hours * count)

    def within(self, other: "Amount") -> bool:
        return self.seconds < other.seconds and self.core_hours < other.core_hours


def left(study: Study) -> Amount:
    budget = study.plan.spec.budget
    return Amount(
        units.duration_seconds(budget.time) - study.elapsed_seconds,
        (budget.core_hours or math.inf) - sum(trial.status.core_hours for trial in study.trials),
    )


def expected(study: Study, settings: Settings) -> Amount:
    """A run is expected to take what its settings took before, or else as long as the best run."""
    twin = next((t for t in reversed(study.trials) if t.settings == settings and not t.status.cause), None)
    like = twin if twin and twin.status.outcome else study.best or next(iter(study.trials), None)
    if like is None:
        return Amount()
    growth = study.plan.size(settings).total.cores / study.plan.size(like.settings).total.cores
    # A wait in the queue seldom repeats in full.
    seconds = min(like.status.wall_seconds, 2 * like.status.run_seconds + 60)
    return Amount(seconds, like.status.core_hours * growth)


def reserve(study: Study) -> Amount:
    """Returns what the search must leave for the confirmation.

    Until there is something to confirm, only a short confirmation is provided for.
    """
    best, baseline = study.best, study.baseline
    winner, own = expected(study, best.settings if best else {}), expected(study, {})
    if not baseline:
        return (winner * TUNING.rescue_runs + own) * TUNING.reserve_margin
    promising = best and study.objective(best) <= study.objective(baseline) * (1 - LEAST_GAIN)
    return (winner + own) * ((PROOF.most_runs / 2 if promising else PROOF.fewest_pairs) * TUNING.reserve_margin)


def searches_left(study: Study) -> dict[Role, int]:
    spec = study.plan.spec
    wanted = {Role.TRAINING: spec.training.trials, Role.STEP: spec.budget.steps}
    return {role: max(0, count - study.made(role)) for role, count in wanted.items()}


def retries_left(study: Study) -> int:
    return TUNING.retries - sum(trial.spec.repeats is not None for trial in study.under_this_budget)


def max_launches(study: Study) -> int:
    earlier = Study(study.plan, [t for t in study.trials if t.spec.budget_key != study.plan.budget_key])
    baseline = 0 if earlier.searched or earlier.baseline else 1
    return len(earlier.trials) + baseline + sum(searches_left(earlier).values()) + PROOF.most_runs + TUNING.retries
