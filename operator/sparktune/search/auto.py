"""Strategy `auto`: what is known of the job comes first, then the search, and last a trim of the answer."""

import math
from collections import OrderedDict
from functools import partial

import numpy as np

from sparktune.analysis.relevance import relevance
from sparktune.api.model import Run
from sparktune.api.trial import Outcome, Role, Trial
from sparktune.search import candidates, transitions
from sparktune.search.experience import ExperienceStore, runs_of, starting_runs
from sparktune.search.expert import advice, expert_step
from sparktune.search.observations import observed, task_of
from sparktune.search.plan import Plan
from sparktune.search.rescue import rescue
from sparktune.search.sampling import Suggestion, generator, launchable
from sparktune.search.surrogate import Prediction, Surrogate
from sparktune.search.transfer import TransferModel, fit_transfer_model
from sparktune.spark.catalogue import Settings
from sparktune.spark.effects import features
from sparktune.tuning import budget
from sparktune.tuning.study import NOISE, Study, measured
from sparktune_rl.replay import Vector

SEARCH = "twin-q"
_MOST_OWN_RUNS = 80
_CACHED_SOURCES = 128
_ADVICE_GAIN = 0.05
"""What advice is expected to gain, in log time, beyond what the models see in it."""
_A_CHANGE = 0.008
"""What a change must gain to be worth a line of the answer."""
_GROWTH = 0.03
"""What a faster job must gain for each unit of log price, so that no resource is bought for nothing."""
_MOST_TRIM_LOSS = 0.02
_MOST_TRIM_RISK = 0.4
_TIME_MARGIN = 0.02
"""A result must be in time in every run of its proof, not just on average."""
_WALKERS = 4

_cache: OrderedDict[int, TransferModel | None] = OrderedDict()


def propose(study: Study, prior: ExperienceStore) -> Suggestion | None:
    best = study.incumbent
    # A baseline that completes after losing an executor to memory is no more to build on than one that fails.
    if best and best.status.memory_loss:
        best = study.preferred(list(filter(study.eligible, study.searched)))
    if not best:
        return _recall(study, prior) or rescue(study)
    if opening := _recall(study, prior) or expert_step(study, best):
        return opening
    search = Search(study, prior, best)
    left, trims = budget.searches_left(study)[Role.STEP], min(2, study.plan.spec.budget.steps // 4)
    return (left <= trims and search.trim()) or search.step(late=left <= max(1, trims))


def _recall(study: Study, prior: ExperienceStore) -> Suggestion | None:
    """The best that earlier tunings of this very job found."""
    plan, allowed = study.plan, study.allowed_seconds
    objective = partial(_objective, plan)
    earlier = [
        run
        for run in prior.runs
        if run.workload == plan.workload_key and run.outcome == Outcome.SUCCEEDED
        if (run.seconds or 0) <= allowed and objective(run) < math.inf
    ]
    if not earlier or any(trial.spec.origin == "recalled" for trial in study.trials):
        return None
    settings = launchable(study, transitions.numbers(plan.space, min(earlier, key=objective)))
    why = "It was among the best settings of an earlier tuning of this job."
    return Suggestion(settings, "recalled", dict.fromkeys(settings, why)) if settings else None


def _objective(plan: Plan, run: Run) -> float:
    return math.inf if run.failed else (run.cost if plan.minimizes_cost else run.seconds) or math.inf


def _sources(runs: list[Run], seed: int) -> TransferModel | None:
    """The critics are trained once for all the steps that have the same experience."""
    key = hash((seed, *((run.uid, run.seconds) for run in runs)))
    if key not in _cache:
        _cache[key] = fit_transfer_model(runs, seed)
        while len(_cache) > _CACHED_SOURCES:
            _cache.popitem(last=False)
    return _cache[key]


class Search:
    def __init__(self, study: Study, prior: ExperienceStore, best: Trial) -> None:
        self._study, self._best, self._plan = study, best, study.plan
        own = runs_of(study)
        experience = [*starting_runs(own[0].local), *prior.runs]
        if len(own) > _MOST_OWN_RUNS:
            # The Gaussian process is cubic in its runs, so it keeps those that matter and the critics get the rest.
            experience += own[: len(own) // _MOST_OWN_RUNS * _MOST_OWN_RUNS]
            fastest = sorted(own, key=lambda run: _objective(self._plan, run))
            kept = {run.uid for run in [*fastest[: _MOST_OWN_RUNS // 2], *own[-_MOST_OWN_RUNS // 2 :]]}
            own = [run for run in own if run.uid in kept or run.seconds == run.baseline_seconds]
        own.sort(key=lambda run: run.seconds != run.baseline_seconds)
        trials = {trial.uid: trial for trial in study.trials}
        self._finished = [trials[run.uid] for run in own if not run.failed]
        self._late = np.array([(trial.status.seconds or 0) > study.allowed_seconds for trial in self._finished])
        # While every run is late, only speed counts, and a run that is less late is progress.
        self._hurrying = bool(self._late.all())
        self._runs = list(map(observed, own))
        self.relevance = relevance(best)
        self._surrogate = Surrogate(task_of(own[0]), _sources(experience, self._plan.spec.seed), self.relevance)
        self._advised = {
            (key, trial.spec.settings.get(key))
            for trial in study.searched
            if trial.spec.origin != SEARCH
            for key in trial.spec.reasons
        }
        self._in_force = self._plan.in_force({})

    def step(self, late: bool) -> Suggestion | None:
        """The Twin-Q walk: noise is added to the best settings, and again to those that the smaller critic favours."""
        study, rng, base = self._study, generator(self._study), self.likeliest_best()
        start, advised = base.spec.settings, advice(study, base)
        near = candidates.single_changes(study, start, self.relevance)
        tried = [suggestion.settings for suggestion in advised] + near
        if not tried:
            return None
        acquisition = self.acquisition(tried, len(advised))
        # Late steps leave no room for trims, so they make no change that could ride along with another.
        # The first step makes none either, since no run has yet said which way to wander.
        if study.searched and not late:
            walkers = [tried[place] for place in np.argsort(-acquisition)[:_WALKERS]]
            tried += candidates.perturbations(study, start, walkers, self.relevance, rng)
            acquisition = self.acquisition(tried, len(advised))
        if (place := int(acquisition.argmax())) < len(advised):
            return advised[place]
        changed = [key for key, value in tried[place].items() if start.get(key) != value]
        company = f", with {', '.join(changed)} changed together" if len(changed) > 1 else ""
        why = f"Found by search in trial {study.trials[-1].spec.number + 1}{company}."
        return Suggestion(tried[place], SEARCH, dict.fromkeys(changed, why))

    def trim(self) -> Suggestion | None:
        """The best settings, less the change that seems to do least and any others that seem to do nothing.

        If that was tried and lost, less only half of them. The run decides.
        """
        settings, dropped = self._best.spec.settings, list[str]()
        whole = self._log_objectives([settings])[0]
        while len(rest := [key for key in settings if key not in dropped]) > 1:
            fewer = [{key: settings[key] for key in rest if key != spared} for spared in rest]
            losses = self._log_objectives(fewer) - whole
            # A smaller pod has earned its place already, and needs no run to show it.
            losses[self._log_prices(fewer) - self._log_prices([settings]) > NOISE] = math.inf
            losses[[key in self._plan.space and self._plan.space.parameters[key].forced for key in rest]] = math.inf
            if losses.min() > (_MOST_TRIM_LOSS if dropped else _MOST_TRIM_RISK):
                break
            dropped.append(rest[losses.argmin()])
        while dropped:
            numbers = self._plan.space.numbers({key: value for key, value in settings.items() if key not in dropped})
            if trimmed := launchable(self._study, numbers):
                return Suggestion(trimmed, "trim")
            dropped = dropped[: len(dropped) // 2]
        return None

    def likeliest_best(self) -> Trial:
        """Gains too small for one run to show can then add up, and one lucky run does not lead the search."""
        fit = measured if self._hurrying else self._study.eligible
        usable = list(filter(fit, self._finished)) or [self._best]
        settings = [trial.spec.settings for trial in usable]
        return usable[int(np.argmin(self._log_objectives(settings) + self._burdens(settings)))]

    def _burdens(self, tried: list[Settings]) -> Vector:
        """A change that an engineer would make needs no excuse."""
        return np.array([_A_CHANGE * len(settings.items() - self._advised) for settings in tried])

    def prediction(self, tried: list[Settings]) -> Prediction:
        threads = self._plan.baseline.local_threads and self._plan.baseline.slots
        return self._surrogate.prediction(self._runs, [features(self._in_force | each, threads) for each in tried])

    def acquisition(self, tried: list[Settings], advised: int) -> Vector:
        prediction, first = self.prediction(tried), self._finished[0].status.seconds or 1
        everything = [trial.spec.settings for trial in self._finished] + tried
        surcharges = self._log_prices(everything) + self._burdens(everything)
        surcharges[prediction.runs : prediction.runs + advised] -= _ADVICE_GAIN
        if self._hurrying:
            return prediction.acquisition(surcharges)
        return prediction.acquisition(
            surcharges, math.log(self._study.allowed_seconds / first) - _TIME_MARGIN, self._late
        )

    def _log_objectives(self, tried: list[Settings]) -> Vector:
        return self.prediction(tried).expected + self._log_prices(tried)

    def _log_prices(self, tried: list[Settings]) -> Vector:
        prices = np.log(list(map(self._plan.price_ratio, tried)))
        return np.asarray(prices if self._plan.minimizes_cost and not self._hurrying else _GROWTH * prices.clip(0))
