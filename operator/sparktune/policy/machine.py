"""A recurring job's course: runs begin and end, and the next one's settings follow. The operator and the
simulations in benchmarks/ both drive this. Its functions edit the history that they are given.
"""

from collections.abc import Callable
from datetime import datetime

from sparktune import safety
from sparktune.analysis.memory import need_after
from sparktune.api.history import Choice, Decision, Finding, HistorySpec, ProductionRun, Progress, Purpose
from sparktune.api.policy import Mode, PolicySpec
from sparktune.api.status import Fingerprint
from sparktune.api.trial import Outcome
from sparktune.policy import deadline, identity
from sparktune.policy.guardrails import Brief, brief_of, broken_by, violations
from sparktune.policy.migrations import first_fingerprint
from sparktune.policy.review import Review, fresh_runs, references, start_over
from sparktune.search.plan import Plan
from sparktune.search.strategy import Suggestion
from sparktune.spark.application import Application
from sparktune.spark.catalogue import Settings
from sparktune.spark.documents import digest
from sparktune.spark.edits import with_settings

Proposer = Callable[[Brief], Suggestion | None]

KEPT_RUNS = 30
_FEWEST_REFERENCES = 3
_STALEST_REFERENCE = 5
_WEEK, _VERSIONS_A_WEEK = 7, 3


def policy_key(policy: PolicySpec) -> str:
    return digest(policy.document())


def holds_deadline(policy: PolicySpec) -> bool:
    return policy.mode == Mode.TUNE and policy.objective.deadline is not None


def adopt(history: HistorySpec, own: Fingerprint) -> None:
    """New code keeps the good settings in force. After an edit of the settings, it starts again from the user's."""
    old = history.progress
    edited = old.fingerprint != own.settings
    if edited and not (history.decision and _outlives_edit(history.decision, own)):
        # What the job was seen to need still counts against a cut, and no longer for one.
        history.progress, history.decision = Progress(need=old.need.model_copy(update={"readings": 0})), None
    elif edited:
        for run in history.runs:
            run.fingerprint = own.settings if run.fingerprint == old.fingerprint else run.fingerprint
    elif old.code != own.code and old.good.settings:
        old.reproving_since = history.seen
    progress = history.progress
    progress.fingerprint, progress.sizes, progress.code = own.settings, own.sizes, own.code


def decision_of(history: HistorySpec, plan: Plan, next_run: Choice) -> Decision:
    progress, meanwhile = history.progress, fallback(history)
    grown = plan.size(meanwhile.settings).executors > plan.size({}).executors
    essential = progress.good.origin == "rescue" or (meanwhile.purpose == Purpose.DEADLINE and grown)
    return Decision(
        fingerprint=progress.fingerprint,
        sizes=progress.sizes,
        code=None if _deployed_often(history) else progress.code,
        policy_key=progress.policy_key,
        essential=essential or None,
        next=next_run,
        meanwhile=meanwhile,
    )


def choice_for(decision: Decision, current_policy_key: str, own: Application) -> Choice:
    """What a run that is being created gets. It may be the first with an edit or with new code."""
    found = identity.fingerprint(own)
    settings, code = (found.settings, found.code) if decision.sizes else (first_fingerprint(own), None)
    same = (decision.fingerprint, decision.policy_key) == (settings, current_policy_key)
    if same and decision.code in (None, code):
        choice = decision.next
    else:
        choice = decision.meanwhile if same or _outlives_edit(decision, found) else Choice()
    unsafe = {violation.key for violation in broken_by(own, choice.settings)}
    return choice.model_copy(update={"settings": {k: v for k, v in choice.settings.items() if k not in unsafe}})


def _outlives_edit(decision: Decision, own: Fingerprint) -> bool:
    """What a job cannot do without stays until the user sizes it themselves."""
    return bool(decision.essential) and decision.sizes == own.sizes


def _deployed_often(history: HistorySpec) -> bool:
    """New code is then part of the noise. To wait until it settles would be to never take a step."""
    return len({run.code for run in history.runs[-_WEEK:]}) >= _VERSIONS_A_WEEK


def begin(history: HistorySpec, run: ProductionRun, own: Fingerprint) -> None:
    adopt(history, own)
    history.runs.append(run)
    history.seen += 1
    finished = [each for each in history.runs if each.status.outcome]
    for old in finished[: max(0, len(history.runs) - KEPT_RUNS)]:
        history.runs.remove(old)
        launches: list[datetime] = list(filter(None, [history.forgotten_until, old.status.launched_at]))
        history.forgotten_until = max(launches, default=None)


def end(history: HistorySpec, policy: PolicySpec, plan: Plan | None, run: ProductionRun) -> None:
    """`run` is in the history, and has its outcome and cost. With no plan, it is only counted."""
    _measure_work(run)
    history.finished += 1
    history.cost += run.status.cost or 0
    if run.status.memory_loss or run.status.outcome == Outcome.OUT_OF_MEMORY:
        history.progress.need.ran_out = True  # whichever version of the job it was
    if plan and run.fingerprint == history.progress.fingerprint:
        history.progress.need = need_after(
            history.progress.need, with_settings(plan.baseline, run.settings), run.status
        )
        if holds_deadline(policy):
            history.saved += deadline.saved(history, plan, run)
            deadline.hold(history, plan, run)
        else:
            review = Review(history, plan, run)
            history.saved += review.saved
            review.judge()
    history.saving = saving_text(history.saved, history.cost)


def saving_text(saved: float, cost: float) -> str:
    return f"{round(100 * saved / (saved + cost))}%" if saved + cost > 0 else "0%"


def follow_policy(history: HistorySpec, policy: PolicySpec, plan: Plan) -> None:
    """After an edit of the policy, good settings that it still allows are proved again."""
    progress, key = history.progress, policy_key(policy)
    if progress.policy_key != key:
        good, pinned = progress.good, {name for name, override in policy.parameters.items() if override.pinned}
        in_range = plan.space.settings(plan.space.numbers(good.settings)).items() <= good.settings.items()
        allowed = in_range and not pinned & good.settings.keys() and not plan.constraint_violation(good.settings)
        was_held = good.origin == "deadline"
        progress.policy_key = key
        if (
            holds_deadline(policy)
            and was_held
            and not plan.constraint_violation(good.settings)
            and not pinned & good.settings.keys()
        ):
            return  # going back to the user's own size would miss the deadline
        start_over(
            history, prove_again=allowed and policy.mode == Mode.TUNE and not (was_held or holds_deadline(policy))
        )


def withdraw_if_unsafe(history: HistorySpec, policy: PolicySpec, plan: Plan) -> safety.Violation | None:
    """Later runs, new libraries or a stricter release may each show that promoted settings are not safe."""
    if policy.mode != Mode.TUNE or not (found := violations(history, plan, history.progress.good.settings)):
        return None
    start_over(history, prove_again=False)
    return found[0]


def fallback(history: HistorySpec) -> Choice:
    """For a run that takes no step."""
    good = history.progress.good
    if not good.settings or history.progress.back_to == "Own":
        return Choice()
    return _choice(Purpose.DEADLINE if good.origin == "deadline" else Purpose.PROVEN, good)


def apply_result(history: HistorySpec, result: Finding | None) -> None:
    progress = history.progress
    if result is None or result.settings in progress.withdrawn:
        progress.good = Finding()
    elif result.settings != progress.good.settings:
        progress.good = result.model_copy(update={"since": history.seen})


def next_choice(history: HistorySpec, policy: PolicySpec, plan: Plan, propose: Proposer) -> Choice:
    progress, known = history.progress, references(history)
    under_way = any(run.purpose.unproven and not run.status.outcome for run in history.runs)
    enough = len(known) >= (2 if progress.good.settings else _FEWEST_REFERENCES)
    if policy.mode != Mode.TUNE or holds_deadline(policy) or progress.back_to or under_way or not enough:
        return fallback(history)
    if progress.reproving_since is not None and not _deployed_often(history):
        return fallback(history)
    if candidate := progress.candidate:
        fresh, between = fresh_runs(history)
        if violations(history, plan, candidate.settings):
            progress.candidate = None
        elif between or not fresh:
            return _choice(Purpose.CONFIRMATION, candidate)
        return fallback(history)
    if progress.resting or history.seen - known[-1].number > _STALEST_REFERENCE:
        return fallback(history)
    if not progress.step or violations(history, plan, progress.step.settings):
        progress.step = proposed(history, propose(brief_of(plan, history, known)))
    progress.resting = progress.step is None
    return _choice(Purpose.STEP, progress.step) if progress.step else fallback(history)


def proposed(history: HistorySpec, suggestion: Suggestion | None) -> Finding | None:
    """With a reason for each setting, also for those that it keeps from earlier steps."""
    if suggestion is None:
        return None
    settings = suggestion.settings
    earlier = {
        key: why
        for finding in [*history.progress.tried, history.progress.good]
        for key, why in finding.reasons.items()
        if settings.get(key) == finding.settings.get(key)
    }
    return Finding(settings=settings, reasons=earlier | suggestion.reasons, origin=suggestion.origin)


def refuse(history: HistorySpec, settings: Settings) -> None:
    """The cluster would not admit a run with these settings."""
    progress = history.progress
    progress.tried.append(Finding(settings=settings, outcome=Outcome.UNSCHEDULABLE))
    progress.step = progress.candidate = None
    progress.steps, progress.fruitless = progress.steps + 1, progress.fruitless + 1
    progress.resting |= len([each for each in progress.tried if each.outcome == Outcome.UNSCHEDULABLE]) >= 5


def _choice(purpose: Purpose, finding: Finding) -> Choice:
    return Choice(purpose=purpose, settings=finding.settings, reasons=finding.reasons)


def _measure_work(run: ProductionRun) -> None:
    """Shuffled bytes and task time follow the settings, so only the input can stand for the work."""
    if not run.work and (metrics := run.status.complete_metrics) and metrics.input_mib >= 1:
        run.work, run.work_kind = metrics.input_mib, "Input"
