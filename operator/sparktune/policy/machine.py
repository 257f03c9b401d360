"""Drives a recurring job's state machine: records its runs, fires their events and chooses the next run's settings.

The operator and the simulations both call these functions, which edit the history that they are given.
"""

from collections.abc import Callable

from sparktune import safety
from sparktune.analysis.memory import need_after
from sparktune.api.history import Choice, Decision, Evaluation, HistorySpec, Origin, ProductionRun, Purpose
from sparktune.api.policy import Mode, PolicySpec
from sparktune.api.status import Fingerprint
from sparktune.api.trial import Outcome
from sparktune.policy import deadline, identity, profiles, states
from sparktune.policy.comparison import confirmation_runs, references
from sparktune.policy.config import CONFIG, WEEK
from sparktune.policy.guardrails import broken_by, latest_of_each, request_for, violations
from sparktune.policy.migrations import first_fingerprint
from sparktune.policy.review import RunClassifier, budget_spent, drift
from sparktune.policy.transitions import Event, Trigger, fire
from sparktune.search.plan import Plan
from sparktune.search.strategy import Suggestion, SuggestionRequest
from sparktune.search.strides import Stride
from sparktune.spark.application import Application
from sparktune.spark.catalogue import Settings
from sparktune.spark.documents import digest

Suggest = Callable[[SuggestionRequest], Suggestion | None]


def policy_key(policy: PolicySpec) -> str:
    return digest(policy.model_copy(update={"forget_after": None}).document())


def adopt(history: HistorySpec, policy: PolicySpec, own: Fingerprint) -> None:
    """Records the user's latest application. New code keeps the good settings, and new settings do not."""
    old = history.progress
    edited = old.fingerprint != own.settings
    if edited and not is_essential(history.decision, own):
        fire(history, policy, Trigger(Event.SETTINGS_EDITED))
    elif edited:
        for run in history.current_runs:
            run.fingerprint = own.settings
    elif old.code != own.code and old.good.settings:
        fire(history, policy, Trigger(Event.CODE_CHANGED, history.seen))
    progress = history.progress
    progress.fingerprint, progress.sizes, progress.code = own.settings, own.sizes, own.code


def decision_of(history: HistorySpec, plan: Plan, next_run: Choice) -> Decision:
    progress, meanwhile = history.progress, fallback(history)
    grown = plan.size(meanwhile.settings).executors > plan.size({}).executors
    essential = progress.good.origin == Origin.RESCUE or (meanwhile.purpose == Purpose.DEADLINE and grown)
    return Decision(
        fingerprint=progress.fingerprint,
        sizes=progress.sizes,
        code=None if _deployed_often(history) else progress.code,
        policy_key=progress.policy_key,
        essential=essential or None,
        next=next_run,
        meanwhile=meanwhile,
        by_work=progress.by_work,
    )


def choice_for(decision: Decision, current_policy_key: str, own: Application, work: float | None = None) -> Choice:
    """Returns the settings for a run that is being created. It may be the first with an edit or with new code."""
    found = identity.fingerprint(own)
    settings, code = (found.settings, found.code) if decision.sizes else (first_fingerprint(own), None)
    same = (decision.fingerprint, decision.policy_key) == (settings, current_policy_key)
    if same and decision.code in (None, code):
        choice = deadline.for_work(decision.by_work, work) if decision.by_work and work else decision.next
    else:
        choice = decision.meanwhile if same or is_essential(decision, found) else Choice()
    unsafe = {violation.key for violation in broken_by(own, choice.settings)}
    return choice.model_copy(update={"settings": {k: v for k, v in choice.settings.items() if k not in unsafe}})


def is_essential(decision: Decision | None, own: Fingerprint) -> bool:
    """Settings that a job cannot do without stay until the user changes its size."""
    return bool(decision and decision.essential and decision.sizes == own.sizes)


def _deployed_often(history: HistorySpec) -> bool:
    return len({run.code for run in history.runs[-WEEK:]}) >= CONFIG.frequent_deploys


def begin(history: HistorySpec, policy: PolicySpec, run: ProductionRun, own: Fingerprint) -> None:
    adopt(history, policy, own)
    history.runs.append(run)
    history.seen += 1
    finished = [each for each in history.runs if each.status.outcome]
    for old in finished[: max(0, len(history.runs) - CONFIG.kept_runs)]:
        history.runs.remove(old)
        if launched := old.status.launched_at:
            history.forgotten_until = max(launched, history.forgotten_until or launched)


def end(history: HistorySpec, policy: PolicySpec, plan: Plan | None, run: ProductionRun) -> None:
    """`run` is already in the history, with its outcome and cost. Without a plan, it is counted but not judged."""
    progress = history.progress
    # Shuffled bytes and task time depend on the settings, so only the input size can measure the work.
    if not run.work and (metrics := run.status.complete_metrics) and metrics.input_mib >= 1:
        run.work, run.work_kind = metrics.input_mib, "Input"
    history.finished += 1
    history.cost += run.status.cost or 0
    progress.need.ran_out |= run.ran_out_of_memory  # This holds for every version of the job.
    if plan and run.fingerprint == progress.fingerprint:
        progress.need = need_after(progress.need, plan.application(run.settings), run.status)
        if states.holds_deadline(policy):
            saved, triggers = deadline.saved(history, plan, run), list(deadline.classify(history, plan, run))
        else:
            classifier = RunClassifier(history, plan, run)
            saved, triggers = classifier.saved, classifier.classify(states.active_states(progress, policy))
        history.saved += saved
        for trigger in triggers:
            fire(history, policy, trigger)
        _check_convergence(history, policy)
    profiles.prune(history)
    history.saving = saving_text(history.saved, history.cost)


def _check_convergence(history: HistorySpec, policy: PolicySpec) -> None:
    progress = history.progress
    progress.tried = latest_of_each(progress.tried)
    if budget_spent(history):
        fire(history, policy, Trigger(Event.BUDGET_SPENT))
    for state in states.active_states(progress, policy):
        if isinstance(state, states.Converged) and not progress.candidate and (trigger := drift(history, state)):
            fire(history, policy, trigger)
            if trigger.event == Event.DRIFTED:
                _confirm_again(history, policy, progress.good)


def _confirm_again(history: HistorySpec, policy: PolicySpec, former: Evaluation) -> None:
    if former.settings:
        # A SparkTuningJob's result that the policy confirms is treated like any other promoted step.
        origin = "" if former.origin in (Origin.JOB, Origin.RESCUE) else former.origin
        candidate = former.model_copy(update={"since": history.seen, "was_promoted": True, "origin": origin})
        candidate.price_cut = None  # The model vouched for it on other input.
        fire(history, policy, Trigger(Event.PROOF_NEEDED, candidate))


def saving_text(saved: float, cost: float) -> str:
    return f"{round(100 * saved / (saved + cost))}%" if saved + cost > 0 else "0%"


def follow_policy(history: HistorySpec, policy: PolicySpec, plan: Plan) -> None:
    """Restarts after an edit of the policy. Good settings that the policy still allows are confirmed again."""
    good, key = history.progress.good, policy_key(policy)
    if history.progress.policy_key == key:
        return
    history.progress.policy_key = key
    deadline.forget_sizes(history.progress)
    pinned = {name for name, override in policy.parameters.items() if override.pinned}
    allowed = not pinned & good.settings.keys() and not plan.constraint_violation(good.settings)
    if allowed and good.origin == Origin.DEADLINE and states.holds_deadline(policy):
        return  # Going back to the user's own size would miss the deadline.
    fire(history, policy, Trigger(Event.POLICY_EDITED))
    # A stride may have gone beyond the searched range, but not beyond one that the user gives.
    space = plan.reaching([{name: value for name, value in good.settings.items() if name not in plan.named}]).space
    in_range = space.settings(space.numbers(good.settings)).items() <= good.settings.items()
    if allowed and in_range and policy.mode == Mode.TUNE and good.origin != Origin.DEADLINE:
        _confirm_again(history, policy, good)


def withdraw_if_unsafe(history: HistorySpec, policy: PolicySpec, plan: Plan) -> safety.Violation | None:
    """Later runs, new libraries or a stricter release can each show that promoted settings are not safe."""
    if policy.mode != Mode.TUNE or not (found := violations(history, plan, history.progress.good.settings)):
        return None
    fire(history, policy, Trigger(Event.GOOD_UNSAFE))
    return found[0]


def apply_result(history: HistorySpec, policy: PolicySpec, result: Evaluation | None) -> None:
    """Makes a SparkTuningJob's result the good settings. With no result, runs get the user's own."""
    if result is None or result.settings in history.progress.withdrawn:
        fire(history, policy, Trigger(Event.GOOD_REPLACED))
    elif result.settings != history.progress.good.settings:
        fire(history, policy, Trigger(Event.GOOD_REPLACED, evaluation=result.counted_from(history.seen)))


def fallback(history: HistorySpec) -> Choice:
    """Returns the choice for a run that tries nothing new."""
    good = history.progress.good
    if not good.settings or history.progress.rollback_to == "Own":
        return Choice()
    return _choice(Purpose.DEADLINE if good.origin == Origin.DEADLINE else Purpose.PROVEN, good)


def next_choice(history: HistorySpec, policy: PolicySpec, plan: Plan, strategy: Suggest) -> Choice:
    progress, known = history.progress, references(history)
    in_progress = any(run.purpose.unproven and not run.status.outcome for run in history.runs)
    needed = CONFIG.min_tuned_references if progress.good.settings else CONFIG.min_own_references
    if progress.expected:
        return progress.expected
    if policy.mode != Mode.TUNE or in_progress or len(known) < needed:
        return fallback(history)
    first, *others = states.active_states(progress, policy)
    recent = history.seen - known[-1].number <= CONFIG.max_reference_age
    match others[0] if isinstance(first, states.Revalidating) and _deployed_often(history) else first:
        case states.Confirming(candidate) if violations(history, plan, candidate.settings):
            fire(history, policy, Trigger(Event.CANDIDATE_UNSAFE))
        case states.Confirming(candidate):
            runs, controls = confirmation_runs(history, candidate)
            if (
                candidate.price_cut
                and len(runs) == 1
                and (longer := _longer_stride(history, plan, strategy, candidate))
            ):
                fire(history, policy, Trigger(Event.CANDIDATE_OUTDONE, longer))
                return _choice(Purpose.STEP, longer)
            if controls or not runs or candidate.price_cut:
                return _choice(Purpose.CONFIRMATION, candidate)
        case states.Stepping(step) if recent and not violations(history, plan, step.settings):
            return _choice(Purpose.STEP, step)
        case states.Observing() | states.Tuning() | states.Stepping() if recent:
            chosen = suggest(history, plan, strategy)
            fire(history, policy, Trigger(Event.STEP_CHOSEN if chosen else Event.NO_STEP_LEFT, chosen))
            if chosen:
                return _choice(Purpose.STEP, chosen)
    return fallback(history)


def _longer_stride(history: HistorySpec, plan: Plan, strategy: Suggest, candidate: Evaluation) -> Evaluation | None:
    """Confirming a size that the next stride would leave at once is a waste of runs."""
    if history.progress.converged or history.runs[-1].number != candidate.since:
        return None
    stride = suggest(history, plan, strategy)
    enough = (1 - CONFIG.longer_stride) * plan.price_ratio(candidate.settings)
    return stride if stride and stride.price_cut and plan.price_ratio(stride.settings) <= enough else None


def suggest(history: HistorySpec, plan: Plan, strategy: Suggest, for_advice: bool = False) -> Evaluation | None:
    """Asks the search for settings. Those that it keeps from earlier steps keep their earlier reasons."""
    if (suggestion := strategy(request_for(plan, history, for_advice))) is None:
        return None
    earlier = {
        key: why
        for each in [*history.progress.tried, history.progress.good]
        for key, why in each.reasons.items()
        if suggestion.settings.get(key) == each.settings.get(key)
    }
    price_cut = suggestion.price_cut if isinstance(suggestion, Stride) else None
    reasons = earlier | suggestion.reasons
    return Evaluation(settings=suggestion.settings, reasons=reasons, origin=suggestion.label, price_cut=price_cut)


def not_admitted(history: HistorySpec, policy: PolicySpec, settings: Settings) -> None:
    """Records that the cluster rejected a dry run with these settings."""
    deadline.forget_sizes(history.progress)
    rejected = Evaluation(settings=settings, outcome=Outcome.UNSCHEDULABLE)
    fire(history, policy, Trigger(Event.NOT_ADMITTED, evaluation=rejected))
    if sum(each.outcome == Outcome.UNSCHEDULABLE for each in history.progress.tried) >= CONFIG.max_rejected_steps:
        fire(history, policy, Trigger(Event.BUDGET_SPENT))


def _choice(purpose: Purpose, evaluation: Evaluation) -> Choice:
    return Choice(purpose=purpose, settings=evaluation.settings, reasons=evaluation.reasons)
