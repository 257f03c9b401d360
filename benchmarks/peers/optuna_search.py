"""Optuna's own samplers, as proposers for a study. They search the same space within the same limits as `auto`."""

import warnings
from collections.abc import Callable

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.samplers import BaseSampler, GPSampler, RandomSampler, TPESampler

from sparktune.api.trial import Outcome, Trial
from sparktune.search.sampling import explore, launchable
from sparktune.search.strategy import Suggestion
from sparktune.spark.space import Parameter
from sparktune.tuning.study import Study

# The models start after the baseline and four random steps. With Optuna's default of ten, they would never be used.
STARTUP_TRIALS = 5
SAMPLERS: dict[str, Callable[[int], BaseSampler]] = {
    "random": RandomSampler,
    "tpe": lambda seed: TPESampler(n_startup_trials=STARTUP_TRIALS, seed=seed),
    "gp": lambda seed: GPSampler(n_startup_trials=STARTUP_TRIALS, seed=seed),
}

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)


def propose(sampler: str, study: Study) -> Suggestion | None:
    """The Optuna study is rebuilt from the trials each time, so that a resumed benchmark picks the same."""
    parameters = study.plan.space.parameters
    distributions = {key: _distribution(parameter) for key, parameter in parameters.items()}
    search = optuna.create_study(sampler=SAMPLERS[sampler](1000 * study.plan.spec.seed + len(study.trials)))
    for trial in study.trials:
        numbers = study.plan.space.numbers(trial.spec.settings)
        values = {
            key: p.encode(numbers[key]) if p.setting.numeric else int(numbers[key]) for key, p in parameters.items()
        }
        search.add_trial(
            optuna.trial.create_trial(params=values, distributions=distributions, value=_loss(study, trial))
        )
    asked = search.ask(distributions).params
    numbers = {key: p.decode(asked[key]) if p.setting.numeric else asked[key] for key, p in parameters.items()}
    settings = launchable(study, numbers)
    return Suggestion(settings, sampler) if settings else explore(study)


def _distribution(parameter: Parameter) -> BaseDistribution:
    """Numbers go through the space's codec, which gives them their logarithmic scales and steps."""
    if parameter.setting.numeric:
        return FloatDistribution(0, 1)
    return CategoricalDistribution(range(len(parameter.setting.choices)))


def _loss(study: Study, trial: Trial) -> float:
    if trial.status.outcome in (Outcome.SUCCEEDED, Outcome.TOO_SLOW):
        return study.objective(trial)
    return 2 * study.objective(study.trials[0])
