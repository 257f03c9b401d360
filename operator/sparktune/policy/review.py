"""What one finished production run changes: a step is judged, confirmed, promoted, or good settings are withdrawn."""

import math
import statistics
from functools import cached_property

from sparktune.api.history import Finding, HistorySpec, ProductionRun, Progress, Purpose
from sparktune.api.trial import Outcome
from sparktune.policy.comparison import WorkNormalisedEstimator
from sparktune.policy.guardrails import REGRESSION
from sparktune.search.plan import Plan
from sparktune.tuning.sequential_test import LEAST_GAIN

_REFERENCES = 6
_FEWEST_FRESH, _MOST_FRESH = 2, 4
_LEVEL = 0.01
"""Of each look at a candidate's fresh runs."""
_MOST_STEPS, _MOST_FRUITLESS, _MOST_HARMS = 24, 7, 2
_MOST_LOSS = 0.5
_WEEK = 7
_CHANGED = 1.5
_STRIKE_LASTS = 5
_REPROVING_RUNS = 2


def references(history: HistorySpec, before: float = math.inf) -> list[ProductionRun]:
    """The latest runs of the good settings that others can be compared with."""
    return _of(history, history.progress.good, before)[-_REFERENCES:]


def fresh_runs(history: HistorySpec) -> tuple[list[ProductionRun], list[ProductionRun]]:
    """Of the candidate and of the good settings, since it became the candidate."""
    if not (candidate := history.progress.candidate):
        return [], []
    return _of(history, candidate), [run for run in references(history) if run.number >= candidate.since]


def start_over(history: HistorySpec, prove_again: bool) -> None:
    """From the user's own settings. What the job needs, and what did it harm, still hold."""
    old = history.progress
    again = old.good.model_copy(update={"since": history.seen, "was_promoted": True})
    history.progress = Progress(
        fingerprint=old.fingerprint,
        sizes=old.sizes,
        code=old.code,
        policy_key=old.policy_key,
        good=Finding(since=history.seen if old.good.settings else 0),
        candidate=again if prove_again and old.good.settings else None,
        tried=[Finding(settings=settings, outcome=Outcome.FAILED) for settings in old.withdrawn],
        withdrawn=old.withdrawn,
        need=old.need,
    )


def _current(history: HistorySpec) -> list[ProductionRun]:
    return [run for run in history.runs if run.fingerprint == history.progress.fingerprint]


def _of(history: HistorySpec, finding: Finding, before: float = math.inf) -> list[ProductionRun]:
    runs = _current(history)
    fits = WorkNormalisedEstimator(runs, "seconds").fits
    return [
        run for run in runs if run.settings == finding.settings and finding.since <= run.number != before and fits(run)
    ]


class Review:
    """It edits the history that it is given, in which `run` has just finished."""

    def __init__(self, history: HistorySpec, plan: Plan, run: ProductionRun) -> None:
        self._history, self._progress, self._plan, self._run = history, history.progress, plan, run
        self._seconds, self._cost = (
            WorkNormalisedEstimator(_current(history), measure) for measure in ("seconds", "cost")
        )
        self._objective = self._cost if plan.minimizes_cost else self._seconds
        self._references = references(history, before=run.number)

    @property
    def saved(self) -> float:
        """Against the user's own settings. A changed run that failed has saved nothing, and cost what it cost."""
        run, cost = self._run, self._run.status.cost or 0
        if not run.settings or run.status.outcome == Outcome.INTERRUPTED:
            return 0
        if not run.completed:
            return -cost
        if run.settings == self._progress.good.settings:
            return cost / self._progress.good.cost_ratio - cost
        return cost / self._finding.cost_ratio - cost if self._comparable else 0

    def judge(self) -> None:
        run, progress = self._run, self._progress
        if run.purpose == Purpose.STEP and progress.step and run.settings == progress.step.settings:
            self._judge_step(progress.step)
        elif progress.candidate and run.settings == progress.candidate.settings:
            self._judge_candidate(progress.candidate)
        elif run.settings and run.settings == progress.good.settings:
            self._watch_good()
        elif not run.settings:
            self._note_own()
        if progress is self._history.progress:
            self._rest_or_wake()

    @property
    def _applied(self) -> bool:
        return self._progress.good.origin in ("job", "rescue")

    @property
    def _ran_out_of_memory(self) -> bool:
        return bool(self._run.status.memory_loss) or self._run.status.outcome == Outcome.OUT_OF_MEMORY

    @cached_property
    def _comparable(self) -> bool:
        return bool(self._references) and self._seconds.fits(self._run)

    @cached_property
    def _finding(self) -> Finding:
        return self._measured([self._run], Finding(settings=self._run.settings))

    def _measured(self, runs: list[ProductionRun], finding: Finding) -> Finding:
        good = self._progress.good
        time, cost = (each.difference(runs, self._references).ratio for each in (self._seconds, self._cost))
        ratios = {"time_ratio": round(time * good.time_ratio, 4), "cost_ratio": round(cost * good.cost_ratio, 4)}
        return finding.model_copy(update=ratios)

    def _harmed(self, doubt: float) -> bool:
        """`doubt` is how many standard errors slower than the good settings it must also have been."""
        run, good = self._run, self._progress.good
        if run.failed or not self._references:
            return run.failed
        deadline = self._plan.deadline_seconds
        # A scheduler that gives up on a run deletes it. A step may ask for executors that no node has room for.
        if run.status.outcome == Outcome.INTERRUPTED or (
            run.status.executors_started is not None and run.purpose.unproven
        ):
            longest = max(each.status.seconds or 0 for each in self._references)
            return run.status.run_seconds > REGRESSION * max(longest, longest / good.time_ratio)
        if not self._comparable:
            return False
        if deadline and (run.status.seconds or 0) > deadline and self._finding.time_ratio > 1 + NOISE:
            return True
        slower = self._seconds.difference([run], self._references)
        bound = REGRESSION if self._progress.reproving_since is None or run.purpose.unproven else MOST_SLOWDOWN
        allowed = bound * (good.time_ratio if good.time_ratio > MOST_SLOWDOWN else 1)  # a job's deadline let it be
        return self._finding.time_ratio > allowed and slower.mean > doubt * slower.error

    def _harm(self, finding: Finding) -> None:
        progress = self._progress
        measured = self._measured([self._run], finding) if self._comparable else finding
        outcome = Outcome.FAILED if self._run.failed else Outcome.SUCCEEDED if self._comparable else Outcome.FAILED
        progress.tried.append(measured.model_copy(update={"outcome": outcome}))
        progress.harms += 1 + self._run.failed
        progress.back_to, progress.candidate = "Good", None

    def _judge_step(self, step: Finding) -> None:
        progress = self._progress
        progress.steps, progress.fruitless = progress.steps + 1, progress.fruitless + 1
        progress.step = None
        self._charge()
        if self._harmed(doubt=0):
            return self._harm(step)
        if not self._comparable:
            return None  # it may be chosen again
        finding, gain = self._measured([self._run], step), self._objective.difference([self._run], self._references)
        progress.tried.append(finding)
        if gain.mean < -max(NOISE, gain.error) and finding.time_ratio <= MOST_SLOWDOWN + NOISE:
            progress.candidate = finding.model_copy(update={"since": self._history.seen})
        return None

    def _judge_candidate(self, candidate: Finding) -> None:
        """The run that made it the candidate is no evidence: it was picked for looking good."""
        progress, (fresh, between) = self._progress, fresh_runs(self._history)
        harmed = self._harmed(doubt=1)
        if harmed and candidate.was_promoted and progress.strike is None and not self._ran_out_of_memory:
            # As for settings in force, it takes a second bad run to tell harm from chance.
            progress.strike, progress.back_to, candidate.since = self._run.number, "Good", self._history.seen
            return None
        self._charge()
        if harmed:
            return self._harm(candidate)
        attempts = sum(
            run.settings == candidate.settings
            and run.number >= candidate.since
            and (run.timed or not candidate.was_promoted)
            for run in _current(self._history)
        )
        blind = self._objective.blind
        if len(fresh) >= _FEWEST_FRESH + blind and between:
            # Where light days do not show, the best of the runs may have been one.
            counted = sorted(fresh, key=lambda run: self._objective.difference([run], between).mean)[blind:]
            gain, finding = self._objective.difference(counted, self._references), self._measured(counted, candidate)
            progress.tried.append(finding)
            in_time = finding.time_ratio <= MOST_SLOWDOWN
            # A cluster that has become faster meanwhile shows in the run between.
            each_won = self._objective.difference(counted[-1:], between).ratio < 1 - LEAST_GAIN
            if in_time and each_won and gain.ratio <= 1 - LEAST_GAIN and gain.surely_below_zero(_LEVEL):
                progress.good, progress.candidate, progress.fruitless, progress.strike = finding, None, 0, None
            elif not (in_time and each_won) or gain.mean > -gain.error:
                progress.candidate = None
        if attempts >= _MOST_FRESH:
            progress.candidate = None
        return None

    def _watch_good(self) -> None:
        """One bad run sends the next back to the user's own settings, and a second soon after withdraws these."""
        progress, run = self._progress, self._run
        if progress.good.origin == "rescue":
            progress.reproving_since = None
            return  # the user's own settings run out of memory, so there is nothing to go back to
        if not self._harmed(doubt=2.5):
            progress.back_to = progress.back_to if progress.back_to == "Own" else None
            since = math.inf if progress.reproving_since is None else progress.reproving_since
            if sum(each.number >= since for each in references(self._history)) >= _REPROVING_RUNS:
                progress.reproving_since = None
            return
        again = progress.strike is not None and run.number - progress.strike <= _STRIKE_LASTS
        if again or self._ran_out_of_memory:
            progress.withdrawn = [*progress.withdrawn[-9:], progress.good.settings]
            start_over(self._history, prove_again=False)
        else:
            progress.strike, progress.back_to = run.number, "Own"

    def _note_own(self) -> None:
        progress, run = self._progress, self._run
        struck = next((each for each in self._history.runs if each.number == progress.strike), None)
        if struck and run.number > struck.number:
            as_slow = (
                all(map(self._seconds.fits, (run, struck)))
                and self._seconds.difference([struck], [run]).ratio < MOST_SLOWDOWN
            )
            if run.failed or as_slow:
                progress.strike = None  # the user's own settings did no better
            if as_slow and progress.good.settings:
                progress.good.since = struck.number  # the job itself is slower now, so earlier runs are no measure
        if run.completed and not (struck and run.number < struck.number):
            progress.back_to = None

    def _charge(self) -> None:
        ratio = 1.0
        if self._run.failed:
            ratio = 2  # it has to be run again
        elif self._comparable:
            ratio = self._finding.cost_ratio if self._plan.minimizes_cost else self._finding.time_ratio
        self._progress.balance = round(self._progress.balance + 1 - ratio, 4)

    def _rest_or_wake(self) -> None:
        progress = self._progress
        latest = {frozenset(each.settings.items()): each for each in progress.tried}
        progress.tried = list(latest.values())
        spent = progress.steps >= _MOST_STEPS or progress.fruitless >= _MOST_FRUITLESS
        progress.resting |= spent or progress.harms >= _MOST_HARMS or progress.balance < -_MOST_LOSS
        week = _of(self._history, progress.good)[-_WEEK:]
        if not progress.resting or progress.candidate or len(week) < _WEEK or self._applied:
            return
        seconds = statistics.geometric_mean(run.status.seconds or 1 for run in week)
        progress.usual_seconds = progress.usual_seconds or round(seconds, 1)
        if abs(math.log(seconds / progress.usual_seconds)) > math.log(_CHANGED):
            start_over(self._history, prove_again=True)
