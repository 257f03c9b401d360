"""Classifies a finished production run into the events of the state machine. It changes nothing."""

import math
import statistics
from collections.abc import Iterator
from functools import cached_property, partial

from sparktune.api.history import Evaluation, HistorySpec, ProductionRun, Purpose
from sparktune.api.trial import Outcome
from sparktune.policy.comparison import WorkNormalisedEstimator, confirmation_runs, references, runs_with
from sparktune.policy.config import CONFIG, WEEK
from sparktune.policy.states import Confirming, Converged, Rescued, State, Stepping
from sparktune.policy.transitions import Event, Trigger
from sparktune.search.config import RANKING
from sparktune.search.plan import Plan
from sparktune.tuning.sequential_test import LEAST_GAIN, POLICY_TEST, LogRatio


class RunClassifier:
    def __init__(self, history: HistorySpec, plan: Plan, run: ProductionRun) -> None:
        self._history, self._progress, self._plan, self._run = history, history.progress, plan, run
        self._seconds = WorkNormalisedEstimator(history.current_runs, "seconds")
        self._cost = WorkNormalisedEstimator(history.current_runs, "cost")
        self._objective = self._cost if plan.minimizes_cost else self._seconds
        self._references = references(history, without=run.number)
        self._comparable = bool(self._references) and self._seconds.fits(run)
        ratio = self._objective_ratio()
        self._trigger = partial(Trigger, run_number=run.number, run_failed=run.failed, objective_ratio=ratio)

    @property
    def saved(self) -> float:
        """Estimates the saving against the user's own settings. A changed run that failed is a loss of its cost."""
        run, cost = self._run, self._run.status.cost or 0
        if not run.settings or run.status.outcome == Outcome.INTERRUPTED:
            return 0
        if not run.completed:
            return -cost
        if run.settings == self._progress.good.settings:
            return cost / self._progress.good.cost_ratio - cost
        return cost / self._evaluation.cost_ratio - cost if self._comparable else 0

    def classify(self, states: list[State]) -> list[Trigger]:
        run = self._run
        for state in states:
            match state:
                case Stepping(step) if run.purpose == Purpose.STEP and run.settings == step.settings:
                    return [self._of_step(step)]
                case Confirming(candidate) if run.settings == candidate.settings:
                    return [self._of_candidate(candidate)]
        if not run.settings:
            return list(self._of_own())
        if run.settings != self._progress.good.settings:
            return []
        return [Trigger(Event.CODE_VALIDATED)] if isinstance(states[-1], Rescued) else list(self._of_good())

    def _of_step(self, step: Evaluation) -> Trigger:
        if self._regressed(errors=0):
            return self._regression(Event.STEP_REGRESSED, step)
        if not self._comparable:
            return self._trigger(Event.STEP_NO_GAIN)  # It has no evaluation, so the search may choose it again.
        evaluation = self._measured([self._run], step)
        estimate = self._objective.compare([self._run], self._references)
        looks_better = estimate.mean < -max(RANKING.noise, estimate.standard_error)
        if step.price_cut and evaluation.time_ratio <= RANKING.max_slowdown + RANKING.noise / 2:
            # The model picked it before it ran, and it need not look good to go on, so this run is evidence too.
            candidate = evaluation.counted_from(self._run.number)
            return self._trigger(Event.STEP_PROMISING, candidate, evaluation.model_copy(update={"held": True}))
        if looks_better and evaluation.time_ratio <= RANKING.max_slowdown + RANKING.noise:
            # This run was picked for looking good, so only later runs count as evidence.
            return self._trigger(Event.STEP_PROMISING, evaluation.counted_from(self._history.seen), evaluation)
        return self._trigger(Event.STEP_NO_GAIN, evaluation=evaluation)

    def _of_candidate(self, candidate: Evaluation) -> Trigger:
        if self._regressed(CONFIG.candidate_errors):
            if candidate.was_promoted and self._progress.last_bad_run is None and not self._run.ran_out_of_memory:
                return self._trigger(Event.CANDIDATE_SUSPECT, candidate.counted_from(self._history.seen))
            return self._regression(Event.CANDIDATE_REGRESSED, candidate)
        runs = [run for run in self._history.current_runs if run.number >= candidate.since]
        attempts = sum(
            run.settings == candidate.settings and (run.status.measured or not candidate.was_promoted) for run in runs
        )
        unproven = Event.CANDIDATE_REJECTED if attempts >= max(POLICY_TEST.levels) else Event.CANDIDATE_UNDECIDED
        runs, controls = confirmation_runs(self._history, candidate)
        if candidate.price_cut:
            controls = self._references  # The gain is in the price, which a faster cluster cannot fake.
        if controls:
            runs.sort(key=lambda run: self._objective.compare([run], controls).mean)
        if not self._objective.knows_work:
            runs = runs[1:]  # The best run may just have had little input.
        if len(runs) < min(POLICY_TEST.levels) or not controls:
            return self._trigger(unproven)
        evaluation = self._measured(runs, candidate)
        if candidate.price_cut:
            error = self._time(runs, candidate).standard_error
            gain_errors = math.log(self._progress.good.cost_ratio / evaluation.cost_ratio) / error
            held = evaluation.time_ratio * math.exp(CONFIG.time_held_errors * error) <= RANKING.max_slowdown
            proven = held and gain_errors > CONFIG.price_cut_errors
            return self._trigger(Event.CANDIDATE_PROVEN if proven else unproven, evaluation=evaluation)
        gain = POLICY_TEST.look(self._objective.compare(runs, self._references), len(runs))
        # If the cluster itself has become faster, the control runs are faster too.
        beat_controls = self._objective.compare(runs[-1:], controls).ratio < 1 - LEAST_GAIN
        if gain.hopeless or not beat_controls or evaluation.time_ratio > RANKING.max_slowdown:
            return self._trigger(Event.CANDIDATE_REJECTED, evaluation=evaluation)
        return self._trigger(Event.CANDIDATE_PROVEN if gain.proven else unproven, evaluation=evaluation)

    def _of_good(self) -> Iterator[Trigger]:
        run, bad_run, since = self._run, self._progress.last_bad_run, self._progress.revalidating_since
        if self._regressed(CONFIG.good_errors):
            again = bad_run is not None and run.number - bad_run <= CONFIG.regression_window
            yield self._trigger(Event.GOOD_REGRESSED if again or run.ran_out_of_memory else Event.GOOD_SUSPECT)
            return
        yield Trigger(Event.GOOD_HELD)
        held = [each for each in references(self._history) if since is not None and each.number >= since]
        if len(held) >= CONFIG.revalidation_runs:
            yield Trigger(Event.CODE_VALIDATED)

    def _of_own(self) -> Iterator[Trigger]:
        run = self._run
        bad = next((each for each in self._history.runs if each.number == self._progress.last_bad_run), None)
        if bad and run.number < bad.number:
            return  # It started before the bad run, so it does not test the rollback.
        comparable = bad and self._seconds.fits(bad) and self._seconds.fits(run)
        if bad and comparable and self._seconds.compare([bad], [run]).ratio < RANKING.max_slowdown:
            yield Trigger(Event.OWN_AS_SLOW, run_number=bad.number)
        elif bad and run.failed:
            yield Trigger(Event.OWN_FAILED)
        if run.completed:
            yield Trigger(Event.OWN_COMPLETED)

    def _regressed(self, errors: float) -> bool:
        """A slow run counts only if it is also `errors` standard errors slower than the references."""
        run, good, deadline = self._run, self._progress.good, self._plan.deadline_seconds
        if run.failed or not self._references:
            return run.failed
        # A scheduler deletes a run that takes too long, and a step may ask for executors that no node has room for.
        lacked_executors = run.status.executors_started is not None and run.purpose.unproven
        if run.status.outcome == Outcome.INTERRUPTED or lacked_executors:
            longest = max(each.status.seconds or 0 for each in self._references)
            return run.status.run_seconds > RANKING.regression * max(longest, longest / good.time_ratio)
        if not self._comparable:
            return False
        if deadline and (run.status.seconds or 0) > deadline and self._evaluation.time_ratio > 1 + RANKING.noise:
            return True
        revalidating = self._progress.revalidating_since is not None and not run.purpose.unproven
        allowed = RANKING.max_slowdown if revalidating else RANKING.regression
        if good.time_ratio > RANKING.max_slowdown:
            allowed *= good.time_ratio  # A SparkTuningJob with a deadline accepted this slowdown.
        slower = self._seconds.compare([run], self._references)
        return self._evaluation.time_ratio > allowed and slower.mean > errors * slower.standard_error

    def _regression(self, event: Event, tried: Evaluation) -> Trigger:
        measured = self._measured([self._run], tried) if self._comparable else tried
        outcome = Outcome.SUCCEEDED if self._comparable and not self._run.failed else Outcome.FAILED
        return self._trigger(event, evaluation=measured.model_copy(update={"outcome": outcome}))

    def _objective_ratio(self) -> float:
        if self._run.failed:
            return 2  # It has to be run again.
        if not self._comparable:
            return 1
        return self._evaluation.cost_ratio if self._plan.minimizes_cost else self._evaluation.time_ratio

    @cached_property
    def _evaluation(self) -> Evaluation:
        return self._measured([self._run], Evaluation())

    def _time(self, runs: list[ProductionRun], tried: Evaluation) -> LogRatio:
        """The model's prediction does not depend on the day's luck, so it is weighed with what the runs took."""
        measured = self._seconds.compare(runs, self._references)
        if not (cut := tried.price_cut):
            return measured
        share = cut.error**2 / (cut.error**2 + measured.standard_error**2)
        mean = share * measured.mean + (1 - share) * math.log(cut.time_ratio / self._progress.good.time_ratio)
        return LogRatio(mean, measured.standard_error * math.sqrt(share), measured.degrees_of_freedom)

    def _measured(self, runs: list[ProductionRun], tried: Evaluation) -> Evaluation:
        good = self._progress.good
        time, cost = (each.compare(runs, self._references).ratio for each in (self._seconds, self._cost))
        if tried.price_cut:
            weighed = self._time(runs, tried).ratio
            time, cost = weighed, cost * weighed / time
        ratios = {"time_ratio": round(time * good.time_ratio, 4), "cost_ratio": round(cost * good.cost_ratio, 4)}
        return tried.model_copy(update=ratios)


def budget_spent(history: HistorySpec) -> bool:
    progress = history.progress
    return (
        progress.steps >= CONFIG.max_steps
        # A step that is being confirmed may still turn out to be a gain.
        or (progress.steps_without_gain >= CONFIG.max_steps_without_gain and not progress.candidate)
        or progress.regressions >= CONFIG.max_regressions
        or progress.balance < -CONFIG.max_loss
    )


def drift(history: HistorySpec, state: Converged) -> Trigger | None:
    """Compares the latest week of runs with the first week after the search converged."""
    week = runs_with(history, history.progress.good)[-WEEK:]
    if len(week) < WEEK:
        return None
    seconds = statistics.geometric_mean(run.status.seconds or 1 for run in week)
    if not state.usual_seconds:
        return Trigger(Event.WEEK_MEASURED, round(seconds, 1))
    drifted = abs(math.log(seconds / state.usual_seconds)) > math.log(CONFIG.drift_ratio)
    return Trigger(Event.DRIFTED) if drifted else None
