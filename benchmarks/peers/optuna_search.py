"""Optuna's own samplers, as strategies. They search the request's space, under the same safety check as `auto`."""

import warnings
from collections.abc import Callable

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.samplers import BaseSampler, GPSampler, TPESampler

from sparktune.api.trial import Outcome
from sparktune.search.sampling import explore, launchable
from sparktune.search.strategy import Observation, Origin, Suggestion, SuggestionRequest
from sparktune.spark.space import Parameter

# The models start after the baseline and four random steps. With Optuna's default of ten, they would never be used.
STARTUP_TRIALS = 5
SAMPLERS: dict[str, Callable[[int], BaseSampler]] = {
    "tpe": lambda seed: TPESampler(n_startup_trials=STARTUP_TRIALS, seed=seed),
    "gp": lambda seed: GPSampler(n_startup_trials=STARTUP_TRIALS, seed=seed),
}

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)


def suggest(sampler: str, request: SuggestionRequest) -> Suggestion | None:
    """The Optuna study is rebuilt from the trials each time, so that a resumed benchmark picks the same."""
    parameters = request.plan.space.parameters
    distributions = {key: _distribution(parameter) for key, parameter in parameters.items()}
    search = optuna.create_study(sampler=SAMPLERS[sampler](1000 * request.plan.spec.seed + len(request.trials)))
    for trial in request.trials:
        numbers = request.plan.space.numbers(trial.settings)
        values = {
            key: p.encode(numbers[key]) if p.setting.numeric else int(numbers[key]) for key, p in parameters.items()
        }
        search.add_trial(
            optuna.trial.create_trial(params=values, distributions=distributions, value=_loss(request, trial))
        )
    asked = search.ask(distributions).params
    numbers = {key: p.decode(asked[key]) if p.setting.numeric else asked[key] for key, p in parameters.items()}
    settings = launchable(request, numbers, with_idle_keys=True)
    return Suggestion(settings, Origin.RANDOM, rule=sampler) if settings else explore(request)


def _distribution(parameter: Parameter) -> BaseDistribution:
    """Numbers go through the space's codec, which gives them their logarithmic scales and steps."""
    if parameter.setting.numeric:
        return FloatDistribution(0, 1)
    return CategoricalDistribution(range(len(parameter.setting.choices)))


def _loss(request: SuggestionRequest, trial: Observation) -> float:
    if trial.status.outcome in (Outcome.SUCCEEDED, Outcome.TOO_SLOW):
        return request.objective(trial)
    return 2 * request.objective(request.trials[0])
