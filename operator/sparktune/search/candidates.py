"""Settings near the best known, for `auto` to choose among. All may be launched, and none has been."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sparktune.analysis.relevance import IDLE
from sparktune.search.sampling import launchable
from sparktune.search.strategy import SuggestionRequest
from sparktune.spark.catalogue import SIZING, Settings
from sparktune.spark.effects import effect_of
from sparktune.spark.space import Numbers, Parameter

_PERTURBATIONS = 64


@dataclass(frozen=True)
class StepSizes:
    factors: tuple[float, ...]
    size_factors: tuple[float, ...]
    linear_shares: tuple[float, ...]  # of the setting's range


# No one step takes more than half of a pod's size, or of their number.
_SEARCHING = StepSizes((0.25, 0.5, 2, 4), (0.5, 0.75, 2), (0, 0.25, 0.75, 1))


def single_changes(
    request: SuggestionRequest, start: Settings, relevance: Mapping[str, float], steps: StepSizes = _SEARCHING
) -> list[Settings]:
    """Moves each setting that can matter alone, or puts it back to the baseline's value."""
    now = request.plan.space.numbers(start)
    moved = [now | {p.key: number} for p in _relevant(request, relevance) for number in _nearby(p, now[p.key], steps)]
    restored = [now | {key: request.plan.space.parameters[key].baseline} for key in start if key in now]
    return _distinct(request, moved + restored)


def perturbations(
    request: SuggestionRequest,
    best: Settings,
    starts: list[Settings],
    relevance: Mapping[str, float],
    rng: np.random.Generator,
) -> list[Settings]:
    """Adds one or two more changes to each start, drawn by how much each setting is likely to matter.

    Each is a step from `best`, so that no two add up to a leap.
    """
    space = request.plan.space
    if not (parameters := _relevant(request, relevance)):
        return []
    odds = np.array([effect_of(p.key).prior_std * relevance.get(p.key, 1) for p in parameters])
    anchor, drawn = space.numbers(best), []
    for start in starts:
        now = space.numbers(start)
        for chosen in rng.choice(len(parameters), (_PERTURBATIONS // len(starts), 2), p=odds / odds.sum()):
            picked = [parameters[place] for place in chosen[: rng.integers(1, 3)]]
            drawn.append(now | {p.key: float(rng.choice(list(_nearby(p, anchor[p.key], _SEARCHING)))) for p in picked})
    return _distinct(request, drawn)


def _relevant(request: SuggestionRequest, relevance: Mapping[str, float]) -> list[Parameter]:
    """What the user names in `parameters` is searched whatever the metrics say."""
    named = request.plan.spec.parameters
    return [p for key, p in request.plan.space.parameters.items() if relevance.get(key, 1) > IDLE or key in named]


def _nearby(parameter: Parameter, number: float, steps: StepSizes) -> Iterator[float]:
    setting = parameter.setting
    if not setting.numeric:
        yield from range(len(setting.choices))
    elif setting.scale == "linear" or number <= 0:
        yield from map(parameter.decode, steps.linear_shares)
    else:
        yield from (number * factor for factor in (steps.size_factors if parameter.key in SIZING else steps.factors))


def _distinct(request: SuggestionRequest, drawn: Iterable[Numbers]) -> list[Settings]:
    launched = filter(None, (launchable(request, numbers) for numbers in drawn))
    return list({frozenset(settings.items()): settings for settings in launched}.values())
