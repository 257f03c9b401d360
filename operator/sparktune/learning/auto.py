"""Strategy `auto`: what is known of the job comes first, then the search, and last a trim of the answer."""

import math
from collections import OrderedDict
from functools import partial

import numpy as np

from sparktune.api.model import Run
from sparktune.api.trial import Outcome, Role, Trial
from sparktune.learning import candidates, transitions
from sparktune.learning.advisor import Advisor, Outlook
from sparktune.learning.experience import Memory, runs_of, starting_runs
from sparktune.learning.observations import observed, situation_of
from sparktune.learning.sources import Sources, learn_sources
from sparktune.spark.catalogue import Settings
from sparktune.spark.effects import measures
from sparktune.study import budget
from sparktune.study.advice import advice, expert_step
from sparktune.study.exploration import Proposal, generator, launchable
from sparktune.study.history import NOISE, Study, measured
from sparktune.study.plan import Plan
from sparktune.study.relevance import relevance
from sparktune.study.rescue import rescue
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

_cache: OrderedDict[int, Sources | None] = OrderedDict()


def propose(study: Study, prior: Memory) -> Proposal | None:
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


def _recall(study: Study, prior: Memory) -> Proposal | None:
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
    return Proposal(settings, "recalled", dict.fromkeys(settings, why)) if settings else None


def _objective(plan: Plan, run: Run) -> float:
    return math.inf if run.failed else (run.cost if plan.minimizes_cost else run.seconds) or math.inf


def _sources(runs: list[Run], seed: int) -> Sources | None:
    """The critics are trained once for all the steps that have the same experience."""
    key = hash((seed, *((run.uid, run.seconds) for run in runs)))
    if key not in _cache:
        _cache[key] = learn_sources(runs, seed)
        while len(_cache) > _CACHED_SOURCES:
            _cache.popitem(last=False)
    return _cache[key]


class Search:
    def __init__(self, study: Study, prior: Memory, best: Trial) -> None:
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
        self._advisor = Advisor(situation_of(own[0]), _sources(experience, self._plan.spec.seed), self.relevance)
        self._advised = {
            (key, trial.spec.settings.get(key))
            for trial in study.searched
            if trial.spec.origin != SEARCH
            for key in trial.spec.reasons
        }
        self._in_force = self._plan.in_force({})

    def step(self, late: bool) -> Proposal | None:
        """The Twin-Q walk: noise is added to the best settings, and again to those that the smaller critic favours."""
        study, rng, base = self._study, generator(self._study), self.likeliest_best()
        start, advised = base.spec.settings, advice(study, base)
        near = candidates.single_changes(study, start, self.relevance)
        tried = [proposal.settings for proposal in advised] + near
        if not tried:
            return None
        worth = self.worth(tried, len(advised))
        # Late steps leave no room for trims, so they make no change that could ride along with another.
        # The first step makes none either, since no run has yet said which way to wander.
        if study.searched and not late:
            walkers = [tried[place] for place in np.argsort(-worth)[:_WALKERS]]
            tried += candidates.wanderings(study, start, walkers, self.relevance, rng)
            worth = self.worth(tried, len(advised))
        if (place := int(worth.argmax())) < len(advised):
            return advised[place]
        changed = [key for key, value in tried[place].items() if start.get(key) != value]
        company = f", with {', '.join(changed)} changed together" if len(changed) > 1 else ""
        why = f"Found by search in trial {study.trials[-1].spec.number + 1}{company}."
        return Proposal(tried[place], SEARCH, dict.fromkeys(changed, why))

    def trim(self) -> Proposal | None:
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
                return Proposal(trimmed, "trim")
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

    def outlook(self, tried: list[Settings]) -> Outlook:
        threads = self._plan.baseline.local_threads and self._plan.baseline.slots
        return self._advisor.outlook(self._runs, [measures(self._in_force | each, threads) for each in tried])

    def worth(self, tried: list[Settings], advised: int) -> Vector:
        outlook, first = self.outlook(tried), self._finished[0].status.seconds or 1
        everything = [trial.spec.settings for trial in self._finished] + tried
        surcharges = self._log_prices(everything) + self._burdens(everything)
        surcharges[outlook.runs : outlook.runs + advised] -= _ADVICE_GAIN
        if self._hurrying:
            return outlook.worth(surcharges)
        return outlook.worth(surcharges, math.log(self._study.allowed_seconds / first) - _TIME_MARGIN, self._late)

    def _log_objectives(self, tried: list[Settings]) -> Vector:
        return self.outlook(tried).expected + self._log_prices(tried)

    def _log_prices(self, tried: list[Settings]) -> Vector:
        prices = np.log(list(map(self._plan.price_ratio, tried)))
        return np.asarray(prices if self._plan.minimizes_cost and not self._hurrying else _GROWTH * prices.clip(0))
