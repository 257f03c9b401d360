"""Tests every row of the transition table: the states before and after its event, and the counters that change."""

from typing import NamedTuple

import pytest

from sparktune.api.history import Choice, Decision, Evaluation, HistorySpec, MemoryNeed, Origin, Progress
from sparktune.api.policy import PolicySpec
from sparktune.api.trial import Outcome
from sparktune.policy.states import (
    Applying,
    BackToGood,
    BackToOwn,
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
    describe,
    store,
)
from sparktune.policy.transitions import TRANSITIONS, Event, Trigger, fire

GOOD = Evaluation(settings={"spark.executor.instances": "3"})
STEP = Evaluation(settings={"spark.executor.instances": "2"})
RECOUNTED = STEP.counted_from(9)
RESCUE = Evaluation(settings={"spark.executor.memory": "8g"}, origin=Origin.RESCUE)
RESTARTED = {"good": Evaluation(since=9), "steps": 0, "steps_without_gain": 0, "last_bad_run": None}
COUNTED = {"steps": 2, "steps_without_gain": 2}


class Case(NamedTuple):
    name: str
    before: list
    trigger: Trigger
    after: list
    changes: dict = {}  # noqa: RUF012


CASES = [
    Case("the first step is chosen", [Observing()], Trigger(Event.STEP_CHOSEN, STEP), [Stepping(STEP), Observing()]),
    Case(
        "a promising step becomes the candidate",
        [Stepping(STEP), Tuning()],
        Trigger(Event.STEP_PROMISING, RECOUNTED, STEP, objective_ratio=0.75),
        [Confirming(RECOUNTED), Tuning()],
        COUNTED | {"tried": [STEP], "balance": 0.25},
    ),
    Case(
        "a step that was running when the search converged is still judged",
        [Converged(None), Stepping(STEP)],
        Trigger(Event.STEP_PROMISING, RECOUNTED, STEP),
        [Confirming(RECOUNTED), Converged(None)],
        COUNTED | {"tried": [STEP]},
    ),
    Case(
        "a step without gain is recorded",
        [Stepping(STEP), Tuning()],
        Trigger(Event.STEP_NO_GAIN, evaluation=STEP),
        [Tuning()],
        COUNTED | {"tried": [STEP]},
    ),
    Case(
        "a failed step counts as two regressions",
        [Stepping(STEP), Tuning()],
        Trigger(Event.STEP_REGRESSED, evaluation=STEP, run_failed=True, objective_ratio=2),
        [BackToGood(), Tuning()],
        COUNTED | {"tried": [STEP], "regressions": 2, "balance": -1},
    ),
    Case(
        "a step that the cluster rejects is dropped",
        [Stepping(STEP), Tuning()],
        Trigger(Event.NOT_ADMITTED, evaluation=STEP),
        [Tuning()],
        COUNTED | {"tried": [STEP]},
    ),
    Case(
        "an undecided candidate stays",
        [Confirming(STEP), Tuning()],
        Trigger(Event.CANDIDATE_UNDECIDED, objective_ratio=0.5),
        [Confirming(STEP), Tuning()],
        {"balance": 0.5},
    ),
    Case(
        "a proven candidate is promoted",
        [Confirming(STEP), Tuning()],
        Trigger(Event.CANDIDATE_PROVEN, evaluation=STEP),
        [Tuning()],
        {
            "good": STEP,
            "tried": [STEP, STEP.model_copy(update={"held": True})],
            "steps_without_gain": 0,
            "last_bad_run": None,
        },
    ),
    Case(
        "a rejected candidate is recorded",
        [Confirming(STEP), Tuning()],
        Trigger(Event.CANDIDATE_REJECTED, evaluation=STEP),
        [Tuning()],
        {"tried": [STEP]},
    ),
    Case(
        "a longer stride replaces the candidate",
        [Confirming(GOOD), Tuning()],
        Trigger(Event.CANDIDATE_OUTDONE, STEP),
        [Stepping(STEP), Tuning()],
    ),
    Case("an unsafe candidate is dropped", [Confirming(STEP), Tuning()], Trigger(Event.CANDIDATE_UNSAFE), [Tuning()]),
    Case(
        "a slow candidate is rolled back",
        [Confirming(STEP), Tuning()],
        Trigger(Event.CANDIDATE_REGRESSED, evaluation=STEP),
        [BackToGood(), Tuning()],
        {"tried": [STEP], "regressions": 1},
    ),
    Case(
        "a candidate that was promoted before gets a second chance",
        [Confirming(STEP), Observing()],
        Trigger(Event.CANDIDATE_SUSPECT, RECOUNTED, run_number=8),
        [BackToGood(), Confirming(RECOUNTED), Observing()],
        {"last_bad_run": 8},
    ),
    Case("no step is left", [Stepping(STEP), Tuning()], Trigger(Event.NO_STEP_LEFT), [Converged(None)]),
    Case("the budget is spent", [Tuning()], Trigger(Event.BUDGET_SPENT), [Converged(None)]),
    Case("the usual time is measured", [Converged(None)], Trigger(Event.WEEK_MEASURED, 90), [Converged(90)]),
    Case("a converged search keeps its usual time", [Converged(90)], Trigger(Event.BUDGET_SPENT), [Converged(90)]),
    Case(
        "one bad run of the good settings is rolled back, while a step goes on",
        [Stepping(STEP), Tuning()],
        Trigger(Event.GOOD_SUSPECT, run_number=8),
        [BackToOwn(), Stepping(STEP), Tuning()],
        {"last_bad_run": 8},
    ),
    Case(
        "a second bad run withdraws the good settings",
        [Converged(90)],
        Trigger(Event.GOOD_REGRESSED),
        [Observing()],
        RESTARTED | {"withdrawn": [GOOD.settings], "tried": [GOOD.model_copy(update={"outcome": Outcome.FAILED})]},
    ),
    Case("a rescue is never rolled back", [Rescued()], Trigger(Event.GOOD_REGRESSED), [Rescued()]),
    Case(
        "the user's settings fail too",
        [BackToOwn(), Applying()],
        Trigger(Event.OWN_FAILED),
        [BackToOwn(), Applying()],
        {"last_bad_run": None},
    ),
    Case(
        "the user's settings are just as slow",
        [Tuning()],
        Trigger(Event.OWN_AS_SLOW, run_number=4),
        [Tuning()],
        {"last_bad_run": None, "good": GOOD.counted_from(4)},
    ),
    Case("a good run ends a step's rollback", [BackToGood(), Tuning()], Trigger(Event.GOOD_HELD), [Tuning()]),
    Case(
        "a good run does not end a rollback to the user's settings",
        [BackToOwn(), Tuning()],
        Trigger(Event.GOOD_HELD),
        [BackToOwn(), Tuning()],
    ),
    Case("the user's settings complete", [BackToOwn(), Tuning()], Trigger(Event.OWN_COMPLETED), [Tuning()]),
    Case("new code arrives", [Converged(90)], Trigger(Event.CODE_CHANGED, 9), [Revalidating(9), Converged(90)]),
    Case("new code is validated", [Revalidating(7), Tuning()], Trigger(Event.CODE_VALIDATED), [Tuning()]),
    Case(
        "an edit of the settings resets the search",
        [BackToOwn(), Confirming(STEP), Tuning()],
        Trigger(Event.SETTINGS_EDITED),
        [Observing()],
        RESTARTED | {"good": Evaluation(), "need": MemoryNeed(heap_mib=500)},
    ),
    Case("an edit of the policy restarts it", [Tuning()], Trigger(Event.POLICY_EDITED), [Observing()], RESTARTED),
    Case("unsafe settings restart it", [Tuning()], Trigger(Event.GOOD_UNSAFE), [Observing()], RESTARTED),
    Case("drift restarts it", [Converged(90)], Trigger(Event.DRIFTED), [Observing()], RESTARTED),
    Case(
        "former good settings are confirmed again",
        [Observing()],
        Trigger(Event.PROOF_NEEDED, STEP),
        [Confirming(STEP), Observing()],
    ),
    Case(
        "a rescue is applied",
        [Applying()],
        Trigger(Event.GOOD_REPLACED, evaluation=RESCUE),
        [Rescued()],
        {"good": RESCUE},
    ),
    Case("a deadline is missed", [Holding()], Trigger(Event.DEADLINE_MISSED, "why"), [Late("why"), Holding()]),
    Case("a deadline is within reach again", [Late("why"), Holding()], Trigger(Event.DEADLINE_REACHABLE), [Holding()]),
]


def history_in(states):
    """Returns a history in these states, and a policy that fits them."""
    kinds = set(map(type, states))
    progress = Progress(good=(RESCUE if Rescued in kinds else GOOD).model_copy(), steps=Observing not in kinds)
    progress.steps_without_gain, progress.last_bad_run, progress.need = 1, 4, MemoryNeed(readings=3, heap_mib=500)
    for state in states:
        store(progress, state, active=True)
    policy = {"selector": {}, "mode": "Apply" if kinds & {Applying, Rescued} else "Tune"}
    policy["objective"] = {"deadline": "1h"} if Holding in kinds else {}
    decision = Decision(fingerprint="", policy_key="", next=Choice(), meanwhile=Choice())
    return HistorySpec(job="nightly", seen=9, progress=progress, decision=decision), PolicySpec.parse(policy)


def contents(states):
    return [(type(state), vars(state)) for state in states]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_transition(case):
    history, policy = history_in(case.before)
    assert contents(active_states(history.progress, policy)) == contents(case.before)
    expected = history.progress.model_copy(update=case.changes, deep=True)
    fire(history, policy, case.trigger)
    assert contents(active_states(history.progress, policy)) == contents(case.after)
    of_states = {"step", "candidate", "converged", "usual_seconds", "rollback_to", "revalidating_since", "late"}
    assert history.progress.model_dump(exclude=of_states) == expected.model_dump(exclude=of_states)
    assert (history.decision is None) == (case.trigger.event == Event.SETTINGS_EDITED)


def test_every_row_has_a_case_and_every_event_a_row():
    def covers(case, row):
        return case.trigger.event == row.event and any(isinstance(state, row.source) for state in case.before)

    assert [row for row in TRANSITIONS if not any(covers(case, row) for case in CASES)] == []
    assert {row.event for row in TRANSITIONS} == set(Event)


@pytest.mark.parametrize(
    ("states", "word"),
    [
        ([Observing()], "Observing"),
        ([Stepping(STEP), Observing()], "Tuning"),
        ([Tuning()], "Tuning"),
        ([Confirming(STEP), Converged(None)], "Confirming"),
        ([Revalidating(7), Applying()], "Confirming"),
        ([Converged(90)], "Resting"),
        ([BackToGood(), Revalidating(7), Tuning()], "SteppedBack"),
        ([BackToOwn(), Applying()], "SteppedBack"),
        ([Applying()], "Applying"),
        ([Rescued()], "Applying"),
        ([Holding()], "Holding"),
        ([Late("why"), Holding()], "Late"),
    ],
)
def test_users_see_the_documented_word(states, word):
    assert describe(*history_in(states))[0] == word
