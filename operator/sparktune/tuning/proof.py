"""Which runs are evidence of a candidate's gain, and whether they prove it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from sparktune.analysis.stored_profile import profile_of
from sparktune.api.trial import Trial
from sparktune.search.config import RANKING
from sparktune.tuning import neighbours
from sparktune.tuning.config import PROOF
from sparktune.tuning.gain_posterior import GainPosterior, Sample, gain_posterior
from sparktune.tuning.sequential_test import LEAST_GAIN, GainEstimate
from sparktune.tuning.study import Study

# The expected best of one, two and three normal draws. The winner of a longer search is not evidence.
_LUCK = {1: 0.0, 2: 0.56, 3: 0.85}


@dataclass(frozen=True)
class Proof:
    runs: list[Trial]
    """These runs of both kinds are compared."""
    baseline_next: bool
    estimate: GainEstimate | None = None
    slowdown: float | None = None
    """It is the candidate's time over the baseline's, and is absent while more runs must settle it."""


def prove(study: Study, candidate: Trial, fresh: list[Trial]) -> Proof:
    """Weighs the confirmation's runs together with the first baseline and, after a short search, the winning step."""
    searched = (study.before(fresh[0]) if fresh else study).searched
    tries = sum(not trial.status.inconclusive for trial in searched)
    luck = _LUCK.get(tries)
    earlier = [study.baseline, None if luck is None else candidate]
    measured = [run for run in fresh if run.status.measured]
    runs = _compared([run for run in earlier if run and run not in measured] + measured)
    # Taking turns cancels steady drift. The baseline starts, since its first run is the one in most doubt.
    baseline_next = not measured or bool(measured[-1].settings)
    pairs = min(sum(bool(run.settings) == kind for run in runs) for kind in (False, True))
    if pairs < PROOF.fewest_pairs:
        return Proof(runs, baseline_next)

    def posterior(objective: Callable[[Trial], float]) -> GainPosterior:
        samples = tuple(
            Sample(
                run.spec.number,
                objective(run),
                is_candidate=bool(run.settings),
                is_first=run is study.baseline,
                has_metrics=run.status.metrics is not None,
                luck=luck if luck and run is candidate else 0,
                delay=_delay(run),
            )
            for run in runs
        )
        return gain_posterior(samples, resolution(study, runs), study.trials[0].spec.noise)

    is_last = sum(run not in earlier for run in runs) >= PROOF.most_runs
    # Each step whose run could have been evidence was one more chance of a false win.
    doubt = (PROOF.last_doubt if is_last else PROOF.doubt) / (tries if luck else 1)
    objective = _seconds if study.buys_time(candidate) else study.objective
    estimate = _look(posterior(objective), pairs, doubt, is_last)
    if not estimate.proven:
        return Proof(runs, baseline_next, estimate)
    times = posterior(_seconds)
    in_time = times.chance_above(1 - RANKING.max_slowdown)
    settled = is_last or min(in_time, 1 - in_time) < PROOF.slowdown_doubt
    return Proof(runs, baseline_next, estimate, 1 - times.quantile(0.5) if settled else None)


def resolution(study: Study, runs: list[Trial]) -> float:
    """Returns the clock's tick as a share of the shortest run."""
    tick = 0.001 if study.plan.own_timer or study.plan.baseline.local_threads else 1
    return tick / max(tick, min((run.status.seconds or 0 for run in runs), default=1))


def _seconds(run: Trial) -> float:
    return run.status.seconds or 1


def _delay(run: Trial) -> float:
    """Returns the log of the factor by which retried tasks and waits for shuffle data stretched the run's stages."""
    if not (profile := profile_of(run.status)):
        return 0
    tasks = profile.total.metrics
    return math.log1p((tasks.lost_time + tasks.fetch_wait_time) / max(1, tasks.slot_time - tasks.fetch_wait_time))


def _look(posterior: GainPosterior, pairs: int, doubt: float, is_last: bool) -> GainEstimate:
    gain, low, high = map(posterior.quantile, (0.5, PROOF.interval_tail, 1 - PROOF.interval_tail))
    proven = gain >= LEAST_GAIN and 1 - posterior.chance_above(0) < doubt
    futile = is_last or posterior.chance_above(LEAST_GAIN) < PROOF.futility
    return GainEstimate(pairs, gain, low, high, proven, hopeless=futile and not proven)


def _compared(runs: list[Trial]) -> list[Trial]:
    """A run counts if the nearest run of the other kind, before or after it, ran in the same conditions."""
    turns = [[], *(list(turn) for _, turn in groupby(runs, key=lambda run: bool(run.settings))), []]
    return [
        run
        for before, turn, after in zip(turns, turns[1:], turns[2:], strict=False)
        for run in turn
        if any(
            run.spec.budget_key == other.spec.budget_key and neighbours.comparable(run.status, other.status)
            for other in before[-1:] + after[:1]
        )
    ]
