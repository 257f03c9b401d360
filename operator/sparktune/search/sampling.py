"""Turns numbers into settings that may be launched, and draws such settings at random."""

import numpy as np

from sparktune.analysis.rules import Move
from sparktune.search.strategy import Observation, Origin, Suggestion, SuggestionRequest
from sparktune.spark.catalogue import EXECUTOR_CORES, EXECUTOR_MEMORY, Settings
from sparktune.spark.space import Numbers, Vector

_DRAWS = 200


def suggestion_of(
    request: SuggestionRequest, start: Observation, origin: Origin, moves: list[Move]
) -> Suggestion | None:
    """Returns the settings of `start` with these moves made."""
    before = start.settings
    changes = {key: number for move in moves for key, number in move.changes.items()}
    if not (settings := launchable(request, request.plan.space.numbers(before) | changes)):
        return None
    reasons = {key: move.reason for move in moves for key in move.changes if settings.get(key) != before.get(key)}
    if EXECUTOR_CORES in reasons and settings.get(EXECUTOR_MEMORY) != before.get(EXECUTOR_MEMORY):
        reasons.setdefault(EXECUTOR_MEMORY, "It grows with the cores, so that each task has the heap that it needs.")
    return Suggestion(settings, origin, reasons, moves[0].name if origin == Origin.RULE else None)


def generator(request: SuggestionRequest) -> np.random.Generator:
    """It is the same after a restart, and different for every trial."""
    return np.random.default_rng([request.plan.spec.seed, len(request.trials)])


def launchable(request: SuggestionRequest, numbers: Numbers, with_idle_keys: bool = False) -> Settings | None:
    """Clips `numbers` to what may be launched. Returns None if the result has been tried."""
    anchor = request.evidence.step_from or (request.incumbent.settings if request.incumbent else {})
    idle = set() if with_idle_keys else request.idle_keys - anchor.keys()
    acting = {key: number for key, number in numbers.items() if key not in idle}
    settings = request.plan.fit(acting, anchor, request.evidence)
    return None if any(trial.settings == settings for trial in request.trials) else settings


def from_vector(request: SuggestionRequest, vector: Vector) -> Settings | None:
    space = request.plan.space
    return launchable(request, space.numbers(space.decode(vector)))


def explore(request: SuggestionRequest) -> Suggestion | None:
    rng = generator(request)
    for _ in range(_DRAWS):
        if settings := from_vector(request, rng.random(len(request.plan.space))):
            return Suggestion(settings, Origin.RANDOM)
    return None
