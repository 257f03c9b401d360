"""Holds the transition table of a policy's state machine. Every change of state goes through `fire`."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from enum import Enum
from types import UnionType
from typing import Any, NamedTuple

from sparktune.api.history import Evaluation, HistorySpec, Progress
from sparktune.api.policy import PolicySpec
from sparktune.api.trial import Outcome
from sparktune.policy.config import CONFIG
from sparktune.policy.states import (
    Applying,
    BackToGood,
    BackToOwn,
    Base,
    Confirming,
    Converged,
    Holding,
    Late,
    Observing,
    Rescued,
    Revalidating,
    Stepping,
    Tuning,
    active_states,
    store,
)


class Event(Enum):
    STEP_CHOSEN = "The search has suggested a step."
    NO_STEP_LEFT = "The search has nothing safe to suggest."
    STEP_PROMISING = "The step's run looks better than the references."
    STEP_NO_GAIN = "The step's run looks no better, or cannot be compared."
    STEP_REGRESSED = "The step's run failed or was too slow."
    NOT_ADMITTED = "The cluster rejected a dry run of the step or the candidate."
    CANDIDATE_UNDECIDED = "The sequential test needs another run."
    CANDIDATE_PROVEN = "The sequential test has shown a gain."
    CANDIDATE_REJECTED = "The sequential test has given up."
    CANDIDATE_REGRESSED = "The candidate's run failed or was too slow."
    CANDIDATE_SUSPECT = "A candidate that was promoted before has had one bad run, which may be chance."
    CANDIDATE_OUTDONE = "The candidate's run has shown the stage model that a longer stride is safe."
    CANDIDATE_UNSAFE = "The candidate no longer passes the safety check."
    GOOD_HELD = "A run of the good settings went well."
    GOOD_SUSPECT = "The good settings have had one bad run, which may be chance."
    GOOD_REGRESSED = "The good settings have had a second bad run, or have run out of memory."
    GOOD_UNSAFE = "The good settings no longer pass the safety check."
    GOOD_REPLACED = "The deadline controller or a SparkTuningJob has given other settings."
    OWN_COMPLETED = "A run of the user's own settings completed."
    OWN_FAILED = "After a bad run, the user's own settings failed too."
    OWN_AS_SLOW = "After a bad run, the user's own settings were just as slow."
    BUDGET_SPENT = "The search has reached one of its limits."
    WEEK_MEASURED = "A converged job has a full week of runs to compare later weeks with."
    DRIFTED = "Runs have become much longer or shorter since the search converged."
    CODE_CHANGED = "A run has a new image, main file or libraries."
    CODE_VALIDATED = "The good settings have held with the new code."
    SETTINGS_EDITED = "The user has changed the job's own settings."
    POLICY_EDITED = "The user has changed the policy."
    PROOF_NEEDED = "The search has restarted, and the former good settings may still be good."
    DEADLINE_MISSED = "The job is late, and cannot get more executors."
    DEADLINE_REACHABLE = "The job is on time, or can still grow."


@dataclass(frozen=True)
class Trigger:
    """Carries an event and the data that its transitions need."""

    event: Event
    state_data: Any = None
    """This fills the field of the state that the event leads to, if that state has one."""
    evaluation: Evaluation | None = None
    run_number: int = 0
    run_failed: bool = False
    objective_ratio: float = 1
    """The run cost as much as this many runs of the user's own settings."""


def _record(history: HistorySpec, trigger: Trigger) -> None:
    history.progress.balance = round(history.progress.balance + 1 - trigger.objective_ratio, 4)
    if trigger.evaluation:
        history.progress.tried.append(trigger.evaluation)


def _count_step(history: HistorySpec, _: Trigger) -> None:
    history.progress.steps += 1
    history.progress.steps_without_gain += 1


def _count_regression(history: HistorySpec, trigger: Trigger) -> None:
    history.progress.regressions += 2 if trigger.run_failed else 1


def _set_good(history: HistorySpec, trigger: Trigger) -> None:
    history.progress.good = trigger.evaluation or Evaluation()


def _count_gain(history: HistorySpec, _: Trigger) -> None:
    progress = history.progress
    progress.steps_without_gain = 0
    progress.tried.append(progress.good.model_copy(update={"held": True}))


def _mark_bad_run(history: HistorySpec, trigger: Trigger) -> None:
    history.progress.last_bad_run = trigger.run_number


def _clear_bad_run(history: HistorySpec, _: Trigger) -> None:
    history.progress.last_bad_run = None


def _drop_old_references(history: HistorySpec, trigger: Trigger) -> None:
    """The job itself has been slower since the bad run, so runs from before it cannot be compared."""
    if history.progress.good.settings:
        history.progress.good.since = trigger.run_number


def _withdraw(history: HistorySpec, _: Trigger) -> None:
    progress = history.progress
    progress.withdrawn = [*progress.withdrawn, progress.good.settings][-CONFIG.max_withdrawn :]


def _restart(history: HistorySpec, _: Trigger) -> None:
    """Goes back to the user's own settings. It is still the same job, so its memory need and regressions are kept."""
    old = history.progress
    history.progress = Progress(
        **old.model_dump(include={"fingerprint", "sizes", "code", "policy_key", "withdrawn", "need"}),
        good=Evaluation(since=history.seen if old.good.settings else 0),
        tried=[Evaluation(settings=settings, outcome=Outcome.FAILED) for settings in old.withdrawn],
    )


def _reset(history: HistorySpec, _: Trigger) -> None:
    """Earlier memory readings can still forbid a cut, but a cut needs new readings to allow it."""
    history.progress = Progress(need=history.progress.need.model_copy(update={"readings": 0}))
    history.decision = None


class Resume:
    """As a target, it ends a temporary state. The job goes on in the states that are still active."""


class Transition(NamedTuple):
    source: type | UnionType
    event: Event
    target: type | None
    """None keeps the state. A temporary source state ends, and a temporary target goes on top of the base state."""
    actions: tuple[Callable[[HistorySpec, Trigger], None], ...] = ()


_Searching = Observing | Tuning
_CanRollBack = _Searching | Converged | Applying

TRANSITIONS = (
    # The search takes one step at a time.
    Transition(_Searching, Event.STEP_CHOSEN, Stepping),
    Transition(Stepping, Event.STEP_PROMISING, Confirming, (_count_step, _record)),
    Transition(Stepping, Event.STEP_NO_GAIN, Resume, (_count_step, _record)),
    Transition(Stepping, Event.STEP_REGRESSED, BackToGood, (_count_step, _record, _count_regression)),
    Transition(Stepping | Confirming, Event.NOT_ADMITTED, Resume, (_count_step, _record)),
    # A promising step must be confirmed before it becomes the good settings.
    Transition(Confirming, Event.CANDIDATE_UNDECIDED, None, (_record,)),
    Transition(Confirming, Event.CANDIDATE_PROVEN, Resume, (_record, _set_good, _count_gain, _clear_bad_run)),
    Transition(Confirming, Event.CANDIDATE_REJECTED, Resume, (_record,)),
    Transition(Confirming, Event.CANDIDATE_UNSAFE, Resume),
    Transition(Confirming, Event.CANDIDATE_OUTDONE, Stepping),
    Transition(Confirming, Event.CANDIDATE_REGRESSED, BackToGood, (_record, _count_regression)),
    Transition(Confirming, Event.CANDIDATE_SUSPECT, Confirming),
    Transition(_Searching | Converged, Event.CANDIDATE_SUSPECT, BackToGood, (_mark_bad_run,)),
    # The search ends.
    Transition(Stepping, Event.NO_STEP_LEFT, Resume),
    Transition(_Searching, Event.NO_STEP_LEFT, Converged),
    Transition(_Searching, Event.BUDGET_SPENT, Converged),
    Transition(Converged, Event.WEEK_MEASURED, Converged),
    # Every run of the good settings is watched.
    Transition(_CanRollBack, Event.GOOD_SUSPECT, BackToOwn, (_mark_bad_run,)),
    Transition(_CanRollBack, Event.GOOD_REGRESSED, None, (_withdraw, _restart)),
    Transition(_CanRollBack, Event.OWN_FAILED, None, (_clear_bad_run,)),
    Transition(_CanRollBack, Event.OWN_AS_SLOW, None, (_clear_bad_run, _drop_old_references)),
    Transition(BackToGood, Event.GOOD_HELD, Resume),
    Transition(BackToGood | BackToOwn, Event.OWN_COMPLETED, Resume),
    # The job or its policy changes.
    Transition(_CanRollBack | Rescued, Event.CODE_CHANGED, Revalidating),
    Transition(Revalidating, Event.CODE_VALIDATED, Resume),
    Transition(Base, Event.SETTINGS_EDITED, None, (_reset,)),
    Transition(Base, Event.POLICY_EDITED, None, (_restart,)),
    Transition(_Searching | Converged | Holding, Event.GOOD_UNSAFE, None, (_restart,)),
    Transition(Converged, Event.DRIFTED, Observing, (_restart,)),
    Transition(Observing, Event.PROOF_NEEDED, Confirming),
    # Apply mode and deadlines get their settings from elsewhere.
    Transition(Applying | Rescued | Holding, Event.GOOD_REPLACED, None, (_set_good,)),
    Transition(Holding, Event.DEADLINE_MISSED, Late),
    Transition(Late, Event.DEADLINE_REACHABLE, Resume),
)


def fire(history: HistorySpec, policy: PolicySpec, trigger: Trigger) -> None:
    """Offers the event to each active state. A state that has no row for it ignores it."""
    for state in active_states(history.progress, policy):
        for source, event, target, actions in TRANSITIONS:
            if event is trigger.event and isinstance(state, source):
                for action in actions:
                    action(history, trigger)
                if target:
                    data = [trigger.state_data] if is_dataclass(target) else []
                    store(history.progress, state, active=False)
                    store(history.progress, target(*data), active=True)
