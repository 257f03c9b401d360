"""Settings drawn with no model: training trials, and the fallback of every strategy."""

from dataclasses import dataclass

import numpy as np

from sparktune.spark.catalogue import Settings
from sparktune.spark.space import Vector
from sparktune.study.history import Study

_DRAWS = 200


@dataclass(frozen=True)
class Proposal:
    settings: Settings
    origin: str


def generator(study: Study) -> np.random.Generator:
    """The same after a restart, and different for every trial."""
    return np.random.default_rng([study.plan.spec.seed, len(study.trials)])


def launchable(study: Study, numbers: dict[str, float]) -> Settings | None:
    """`numbers` clipped to what may be launched, unless that has been tried."""
    settings = study.plan.fit(numbers, study.incumbent.spec.settings if study.incumbent else {})
    return None if any(trial.spec.settings == settings for trial in study.trials) else settings


def from_vector(study: Study, vector: Vector) -> Settings | None:
    space = study.plan.space
    return launchable(study, space.numbers(space.decode(vector)))


def explore(study: Study) -> Proposal | None:
    rng = generator(study)
    for _ in range(_DRAWS):
        if settings := from_vector(study, rng.random(len(study.plan.space))):
            return Proposal(settings, "random")
    return None
