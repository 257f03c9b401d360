"""Proposals, and settings drawn with no model: training trials, and the fallback of every strategy."""

from dataclasses import dataclass, field

import numpy as np

from sparktune.api.trial import Trial
from sparktune.spark.catalogue import EXECUTOR_CORES, EXECUTOR_MEMORY, Settings
from sparktune.spark.space import Vector
from sparktune.tuning.study import Study

Numbers = dict[str, float]

_DRAWS = 200


@dataclass(frozen=True)
class Suggestion:
    settings: Settings
    origin: str
    reasons: dict[str, str] = field(default_factory=dict)
    """By setting."""


@dataclass(frozen=True)
class Move:
    name: str
    changes: Numbers
    reason: str


def scaled(numbers: Numbers, factor: float, *keys: str) -> Numbers:
    """New values for those of `keys` that are searched."""
    return {key: numbers[key] * factor for key in keys if key in numbers}


def suggestion_of(study: Study, start: Trial, origin: str, moves: list[Move]) -> Suggestion | None:
    """The settings of `start` with these moves made."""
    before = start.spec.settings
    changes = {key: number for move in moves for key, number in move.changes.items()}
    if not (settings := launchable(study, study.plan.space.numbers(before) | changes)):
        return None
    reasons = {key: move.reason for move in moves for key in move.changes if settings.get(key) != before.get(key)}
    if EXECUTOR_CORES in reasons and settings.get(EXECUTOR_MEMORY) != before.get(EXECUTOR_MEMORY):
        reasons.setdefault(EXECUTOR_MEMORY, "It grows with the cores, so that each task has the heap that it needs.")
    return Suggestion(settings, origin, reasons)


def generator(study: Study) -> np.random.Generator:
    """The same after a restart, and different for every trial."""
    return np.random.default_rng([study.plan.spec.seed, len(study.trials)])


def launchable(study: Study, numbers: Numbers) -> Settings | None:
    """`numbers` clipped to what may be launched, unless that has been tried."""
    anchor = study.evidence.step_from or (study.incumbent.spec.settings if study.incumbent else {})
    acting = {key: number for key, number in numbers.items() if key not in study.idle_keys or key in anchor}
    settings = study.plan.fit(acting, anchor, study.evidence)
    return None if any(trial.spec.settings == settings for trial in study.trials) else settings


def from_vector(study: Study, vector: Vector) -> Settings | None:
    space = study.plan.space
    return launchable(study, space.numbers(space.decode(vector)))


def explore(study: Study) -> Suggestion | None:
    rng = generator(study)
    for _ in range(_DRAWS):
        if settings := from_vector(study, rng.random(len(study.plan.space))):
            return Suggestion(settings, "random")
    return None
