"""Defines the states of a recurring job, and stores them in its history. transitions.py moves between them.

A job is always in one base state. Runs can overlap, so temporary states may be active on top of it: for example,
a step may still be running when a run of the good settings fails.
"""

from dataclasses import dataclass

from sparktune.api.history import Evaluation, HistorySpec, Origin, Progress
from sparktune.api.policy import Mode, PolicySpec


class Observing:
    """No step has been taken yet."""


class Tuning:
    """The search has taken steps, and may take more."""


@dataclass(frozen=True)
class Converged:
    """The search has ended. `usual_seconds` is how long runs took in the first full week, once that is known."""

    usual_seconds: float | None


class Applying:
    """Runs get the result of a SparkTuningJob."""


class Rescued:
    """Runs get a result without which they run out of memory, so there is nothing to roll back to."""


class Holding:
    """The number of executors follows a deadline."""


@dataclass(frozen=True)
class Stepping:
    step: Evaluation


@dataclass(frozen=True)
class Confirming:
    candidate: Evaluation


@dataclass(frozen=True)
class Revalidating:
    since: int
    """This is the number of the first run of the new code."""


class BackToGood:
    """Unproven settings regressed, so the next run gets the good settings."""


class BackToOwn:
    """The good settings regressed, so the next run gets the user's own."""


@dataclass(frozen=True)
class Late:
    reason: str


Base = Observing | Tuning | Converged | Applying | Rescued | Holding
State = Base | Stepping | Confirming | Revalidating | BackToGood | BackToOwn | Late


def holds_deadline(policy: PolicySpec) -> bool:
    return policy.mode == Mode.TUNE and policy.objective.deadline is not None


def active_states(progress: Progress, policy: PolicySpec) -> list[State]:
    """Reads the stored states. The first one decides what the next run gets, and is the one that users see."""
    if holds_deadline(policy):
        return [Late(progress.late), Holding()] if progress.late else [Holding()]
    states: list[State] = []
    if progress.rollback_to:
        states.append(BackToGood() if progress.rollback_to == "Good" else BackToOwn())
    if progress.revalidating_since is not None and progress.good.settings:
        states.append(Revalidating(progress.revalidating_since))
    if policy.mode == Mode.APPLY:
        return [*states, Rescued() if progress.good.origin == Origin.RESCUE else Applying()]
    if progress.candidate:
        states.append(Confirming(progress.candidate))
    stepping = [Stepping(progress.step)] if progress.step else []
    if progress.converged:
        return [*states, Converged(progress.usual_seconds), *stepping]
    return [*states, *stepping, Tuning() if progress.steps else Observing()]


def store(progress: Progress, state: State, active: bool) -> None:
    """Enters or leaves a state. A base state is never left: a new policy or a restart replaces it."""
    match state:
        case Converged(usual_seconds) if active:
            progress.converged, progress.usual_seconds = True, usual_seconds
        case Stepping(step):
            progress.step = step if active else None
        case Confirming(candidate):
            progress.candidate = candidate if active else None
        case Revalidating(since):
            progress.revalidating_since = since if active else None
        case BackToGood():
            progress.rollback_to = "Good" if active else None
        case BackToOwn():
            progress.rollback_to = "Own" if active else None
        case Late(reason):
            progress.late = reason if active else None


_SHOWN = {
    Observing: ("Observing", "It waits for three runs of the job's own settings."),
    Tuning: ("Tuning", "{good}"),
    Stepping: ("Tuning", "{good}"),
    Confirming: ("Confirming", "A step looked better, and fresh runs are testing it. {good}"),
    Revalidating: ("Confirming", "Its code is new, and its runs are testing whether the settings still hold. {good}"),
    Converged: ("Resting", "It takes no more steps until the job changes. {good}"),
    BackToGood: ("SteppedBack", "A run failed or was slow, so the next has its good settings."),
    BackToOwn: ("SteppedBack", "A run failed or was slow, so the next has its own settings."),
    Applying: ("Applying", "{good}"),
    Rescued: ("Applying", "{good}"),
    Holding: ("Holding", "{good}"),
    Late: ("Late", "{state.reason}."),
}


def describe(history: HistorySpec, policy: PolicySpec) -> tuple[str, str]:
    """Returns the history's `state` and `message`."""
    state = active_states(history.progress, policy)[0]
    changes = ", ".join(f"{key}={value}" for key, value in history.progress.good.settings.items())
    word, message = _SHOWN[type(state)]
    return word, message.format(state=state, good=f"Its good settings are {changes or 'its own'}.")
