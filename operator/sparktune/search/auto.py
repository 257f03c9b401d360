"""Strategy `auto`. It follows the diagnosis of a run, and searches only where that is missing or cannot decide."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from cachetools import LRUCache, cached

from sparktune.analysis.relevance import relevance
from sparktune.api.model import Run
from sparktune.api.trial import Outcome
from sparktune.search import candidates, transitions
from sparktune.search.config import AUTO, RANKING
from sparktune.search.diagnosis import Diagnosis, proposals_for, settles
from sparktune.search.experience import ExperienceStore, runs_of, starting_runs
from sparktune.search.expert import advice, expert_step
from sparktune.search.plan import Plan
from sparktune.search.rescue import rescue
from sparktune.search.samples import sample_of, task_of
from sparktune.search.sampling import explore, generator, launchable
from sparktune.search.strategy import Observation, Origin, Strategy, Suggestion, SuggestionRequest
from sparktune.search.surrogate import Prediction, Surrogate
from sparktune.search.transfer import TransferModel, fit_transfer_model
from sparktune.spark.catalogue import Settings
from sparktune.spark.effects import features
from sparktune_rl.replay import Vector

# Release 0.1.0 stored the Gaussian process's picks as "twin-q".
_SEARCHED = (Origin.GAUSSIAN_PROCESS, "twin-q")


class Auto(Strategy):
    def suggest(self, request: SuggestionRequest) -> Suggestion | None:
        request = request.reaching(*(trial.settings for trial in request.trials))
        best = request.incumbent
        if best and not best.status.memory_loss and (proposals := proposals_for(request, best)):
            step = Diagnosis(request, best, proposals).step() or _recall(request, self.experience, best)
            if step or (settles(request) and best.origin != Origin.RECALLED):
                return step
            if best.origin != Origin.RECALLED:
                request = replace(request, plan=request.plan.only(request.plan.named | best.settings))
        return (self._informed(request) or explore(request)) if len(request.plan.space) else None

    def _informed(self, request: SuggestionRequest) -> Suggestion | None:
        best = request.incumbent
        # A baseline that completes after losing an executor to memory is no more to build on than one that fails.
        if best and best.status.memory_loss:
            best = request.preferred(list(filter(request.eligible, request.searched)))
        if not best:
            return _recall(request, self.experience) or rescue(request)
        diagnosed = bool(request.profiles)
        if not diagnosed and (opening := _recall(request, self.experience) or expert_step(request, best)):
            return opening
        search, trims = Search(request, self.experience, best), min(2, request.plan.spec.budget.steps // 4)
        return (request.steps_left <= trims and search.trim()) or search.step(late=request.steps_left <= max(1, trims))


def _recall(
    request: SuggestionRequest, prior: ExperienceStore, to_beat: Observation | None = None
) -> Suggestion | None:
    """Returns the best settings that earlier tunings of this very job found, if they gained more than `to_beat`."""
    plan, allowed = request.plan, request.allowed_seconds
    objective = partial(_objective, plan)
    earlier = [
        run
        for run in prior.runs
        if run.workload == plan.workload_key and run.outcome == Outcome.SUCCEEDED
        if (run.seconds or 0) <= allowed and objective(run) < math.inf
    ]
    if not earlier or any(trial.origin == Origin.RECALLED for trial in request.trials):
        return None
    found = min(earlier, key=objective)
    if to_beat and request.baseline:
        then = objective(found) / ((found.baseline_cost if plan.minimizes_cost else found.baseline_seconds) or math.inf)
        if then > request.objective(to_beat) / request.objective(request.baseline) * (1 - AUTO.least_recalled_gain):
            return None
    settings = launchable(request, transitions.numbers(plan.space, found))
    why = "It was among the best settings of an earlier tuning of this job."
    return Suggestion(settings, Origin.RECALLED, dict.fromkeys(settings, why)) if settings else None


def _objective(plan: Plan, run: Run) -> float:
    return math.inf if run.failed else (run.cost if plan.minimizes_cost else run.seconds) or math.inf


@cached(LRUCache(128), key=lambda runs, seed: hash((seed, *((run.uid, run.seconds) for run in runs))))
def _transfer_model(runs: list[Run], seed: int) -> TransferModel | None:
    """The critics are trained once for all the steps that have the same experience."""
    return fit_transfer_model(runs, seed)


class Search:
    def __init__(self, request: SuggestionRequest, prior: ExperienceStore, best: Observation) -> None:
        self._request, self._best, self._plan = request, best, request.plan
        own = runs_of(request)
        experience = [*starting_runs(own[0].local), *prior.runs]
        if len(own) > AUTO.max_own_runs:
            # The Gaussian process is cubic in its runs, so it keeps those that matter and the critics get the rest.
            experience += own[: len(own) // AUTO.max_own_runs * AUTO.max_own_runs]
            fastest = sorted(own, key=lambda run: _objective(self._plan, run))
            kept = {run.uid for run in [*fastest[: AUTO.max_own_runs // 2], *own[-AUTO.max_own_runs // 2 :]]}
            own = [run for run in own if run.uid in kept or run.seconds == run.baseline_seconds]
        own.sort(key=lambda run: run.seconds != run.baseline_seconds)
        trials = {trial.uid: trial for trial in request.trials}
        self._finished = [trials[run.uid] for run in own if not run.failed]
        self._late = np.array(list(map(request.is_late, self._finished)))
        # While every run is late, only speed counts, and a run that is less late is progress.
        self._all_late = bool(self._late.all())
        self._runs = list(map(sample_of, own))
        self.relevance = relevance(best.status)
        self._surrogate = Surrogate(task_of(own[0]), _transfer_model(experience, self._plan.spec.seed), self.relevance)
        self._advised = {
            (key, trial.settings.get(key))
            for trial in request.searched
            if trial.origin not in _SEARCHED
            for key in trial.reasons
        }
        self._in_force = self._plan.in_force({})

    def step(self, late: bool) -> Suggestion | None:
        """Returns the best of the rules' advice, single changes, and random perturbations of the best of those."""
        request, rng, base = self._request, generator(self._request), self.likeliest_best()
        start, advised = base.settings, advice(request, base)
        near = candidates.single_changes(request, start, self.relevance)
        tried = [suggestion.settings for suggestion in advised] + near
        if not tried:
            return None
        acquisition = self.acquisition(tried, len(advised))
        # Late steps leave no room for trims, so they make no change that could ride along with another.
        # The first step makes none either, since no run has yet said which way to wander.
        if request.searched and not late:
            starts = [tried[place] for place in np.argsort(-acquisition)[: AUTO.starts]]
            tried += candidates.perturbations(request, start, starts, self.relevance, rng)
            acquisition = self.acquisition(tried, len(advised))
        if (place := int(acquisition.argmax())) < len(advised):
            return advised[place]
        changed = [key for key, value in tried[place].items() if start.get(key) != value]
        company = f", with {', '.join(changed)} changed together" if len(changed) > 1 else ""
        why = f"Found by search in trial {request.trials[-1].number + 1}{company}."
        return Suggestion(tried[place], Origin.GAUSSIAN_PROCESS, dict.fromkeys(changed, why))

    def trim(self) -> Suggestion | None:
        """Drops from the best settings the change that seems to do least, and any others that seem to do nothing.

        If that was tried and lost, it drops only half of them. The run decides.
        """
        settings, dropped = self._best.settings, list[str]()
        whole = self._log_objectives([settings])[0]
        while len(rest := [key for key in settings if key not in dropped]) > 1:
            fewer = [{key: settings[key] for key in rest if key != spared} for spared in rest]
            losses = self._log_objectives(fewer) - whole
            # A smaller pod has earned its place already, and needs no run to show it.
            losses[self._log_prices(fewer) - self._log_prices([settings]) > RANKING.noise] = math.inf
            losses[[key in self._plan.space and self._plan.space.parameters[key].forced for key in rest]] = math.inf
            if losses.min() > (AUTO.max_trim_loss if dropped else AUTO.max_first_trim_loss):
                break
            dropped.append(rest[losses.argmin()])
        while dropped:
            numbers = self._plan.space.numbers({key: value for key, value in settings.items() if key not in dropped})
            if trimmed := launchable(self._request, numbers):
                return Suggestion(trimmed, Origin.TRIM)
            dropped = dropped[: len(dropped) // 2]
        return None

    def likeliest_best(self) -> Observation:
        """Gains too small for one run to show can then add up, and one lucky run does not lead the search."""
        eligible = self._request.eligible
        usable = [t for t in self._finished if (t.status.measured if self._all_late else eligible(t))] or [self._best]
        settings = [trial.settings for trial in usable]
        return usable[int(np.argmin(self._log_objectives(settings) + self._change_penalties(settings)))]

    def _change_penalties(self, tried: list[Settings]) -> Vector:
        """A change that a rule advised carries no penalty."""
        return np.array([AUTO.change_penalty * len(settings.items() - self._advised) for settings in tried])

    def prediction(self, tried: list[Settings]) -> Prediction:
        threads = self._plan.baseline.local_threads and self._plan.baseline.slots
        return self._surrogate.prediction(self._runs, [features(self._in_force | each, threads) for each in tried])

    def acquisition(self, tried: list[Settings], advised: int) -> Vector:
        prediction, first = self.prediction(tried), self._finished[0].status.seconds or 1
        everything = [trial.settings for trial in self._finished] + tried
        penalties = self._log_prices(everything) + self._change_penalties(everything)
        penalties[prediction.runs : prediction.runs + advised] -= AUTO.advice_gain
        if self._all_late:
            return prediction.acquisition(penalties)
        return prediction.acquisition(
            penalties, math.log(self._request.allowed_seconds / first) - AUTO.time_margin, self._late
        )

    def _log_objectives(self, tried: list[Settings]) -> Vector:
        return self.prediction(tried).expected + self._log_prices(tried)

    def _log_prices(self, tried: list[Settings]) -> Vector:
        prices = np.log(list(map(self._plan.price_ratio, tried)))
        return np.asarray(
            prices if self._plan.minimizes_cost and not self._all_late else AUTO.price_penalty * prices.clip(0)
        )
