"""The next action of a tuning. The operator and the local command both drive this."""

from collections.abc import Callable
from dataclasses import dataclass

from sparktune.api.trial import Cause, Outcome, Role, Trial, TrialSpec
from sparktune.search.sampling import explore
from sparktune.search.strategy import Suggestion, SuggestionRequest
from sparktune.spark.catalogue import Settings
from sparktune.tuning import budget
from sparktune.tuning.config import PROOF, TUNING
from sparktune.tuning.confirmation import confirm, confirmations
from sparktune.tuning.result import Result, conclude, failure
from sparktune.tuning.sequential_test import LEAST_GAIN
from sparktune.tuning.study import Study

Suggest = Callable[[SuggestionRequest], Suggestion | None]


@dataclass(frozen=True)
class Wait:
    pass


Action = TrialSpec | Wait | Result


def next_action(study: Study, suggest: Suggest) -> Action:
    if study.running:
        all_training = all(trial.role == Role.TRAINING for trial in study.running)
        has_slot = all_training and len(study.running) < study.plan.spec.parallelism
        return (has_slot and _search(study, None)) or Wait()
    confirming = {t.spec.candidate for t in study.under_this_budget if t.role == Role.CONFIRMATION}
    if candidate := next((t for t in study.searched if t.spec.number in confirming), None):
        return _confirm(study, candidate) if candidate.settings else conclude(study, "its trials were deleted")
    if action := _baseline(study):
        return action
    if not (broken := _keeps_failing(study)) and (trial := _search(study, suggest)):
        return trial
    if candidate := _candidate(study):
        return _confirm(study, candidate)
    result = conclude(study)
    return broken if broken and not result.settings else result


def _trial(study: Study, role: Role, settings: Settings, origin: str, **rest: object) -> TrialSpec:
    number = study.trials[-1].spec.number + 1 if study.trials else 0
    fields = {"number": number, "role": role, "settings": settings, "origin": origin, **rest}
    return TrialSpec.model_validate(fields | {"budget_key": study.plan.budget_key})


def _baseline(study: Study) -> TrialSpec | Result | None:
    runs = [trial for trial in study.trials if trial.role == Role.BASELINE]
    last = runs[-1] if runs else None
    if last and last.status.outcome in (Outcome.SUCCEEDED, Outcome.OUT_OF_MEMORY) and not last.status.disturbed:
        return None
    if not budget.Amount().within(budget.left(study)) and not last:
        return failure("BudgetSpent", "The budget ran out before the baseline could run.")
    if last is None or last.spec.budget_key != study.plan.budget_key:
        return _trial(study, Role.BASELINE, {}, "baseline")
    if last.status.cause == Cause.BUDGET_SPENT:
        return failure("BudgetSpent", "The budget ran out before the baseline finished: raise spec.budget.")
    by_chance = last.status.outcome == Outcome.INTERRUPTED or last.status.disturbed
    if by_chance and budget.retries_left(study) > 0 and budget.Amount().within(budget.left(study)):
        return _trial(study, Role.BASELINE, {}, "baseline", repeats=last.spec.number)
    return failure(
        str(last.status.cause or "Disturbed"),
        f"The baseline did not complete. {last.status.message or ''}".strip(),
    )


def _keeps_failing(study: Study) -> Result | None:
    """Stops paying for runs once the job fails the same way whatever its settings."""
    recent = [t for t in study.under_this_budget if t.role != Role.BASELINE][-TUNING.job_errors_in_a_row :]
    own_fault = (Cause.JOB_ERROR, Cause.IMPLAUSIBLY_FAST)
    broken = [t for t in recent if t.status.cause in own_fault or t.status.outcome == Outcome.NOT_STARTED]
    if len(broken) < TUNING.job_errors_in_a_row:
        return None
    last = broken[-1].status
    return failure(str(last.cause), f"{len(broken)} trials in a row failed. {last.message or ''}".strip())


def _search(study: Study, suggest: Suggest | None) -> TrialSpec | None:
    """With no `suggest`, only a training trial is chosen."""
    if any(trial.status.cause == Cause.BUDGET_SPENT for trial in study.under_this_budget):
        return None
    committed = budget.reserve(study)
    for trial in study.running:
        committed += budget.Amount(0, budget.expected(study, trial.settings).core_hours)

    def affordable(settings: Settings) -> bool:
        return (committed + budget.expected(study, settings)).within(budget.left(study))

    if (lost := _worth_repeating(study)) and affordable(lost.settings):
        spec = lost.spec
        return _trial(study, spec.role, spec.settings, spec.origin, reasons=spec.reasons, repeats=spec.number)
    wanted = budget.searches_left(study)
    for role, source in ((Role.TRAINING, explore), (Role.STEP, suggest)):
        if wanted[role] and source and (suggestion := source(study.request())):
            step = _trial(study, role, suggestion.settings, suggestion.label, reasons=suggestion.reasons)
            return step if affordable(suggestion.settings) else None
    return None


def _worth_repeating(study: Study) -> Trial | None:
    # Half of the retries are kept for the confirmation, which cannot do without its runs.
    if budget.retries_left(study) <= TUNING.retries // 2:
        return None
    repeated = {trial.spec.repeats for trial in study.trials}
    lost = (t for t in study.searched if t.status.inconclusive and t.settings and t.spec.number not in repeated)
    return next((t for t in lost if not study.constraint_violation(t.settings)), None)


def _candidate(study: Study) -> Trial | None:
    """Returns the best settings that have no verdict yet, if they look better than what is already proven."""
    settled = [state for state in confirmations(study) if state.verdict]
    standing = [state.candidate for state in settled if state.won]
    # Settings that meet the deadline beat a baseline that misses it, whatever they cost.
    if study.baseline and not (study.plan.minimizes_cost and study.is_late(study.baseline)):
        standing.append(study.baseline)
    bar = min(map(study.objective, standing), default=float("inf")) * (1 - LEAST_GAIN)
    judged = [state.candidate.settings for state in settled]
    contenders = [
        trial
        for trial in study.searched
        if study.eligible(trial) and trial.settings not in judged and study.objective(trial) <= bar
    ]
    return study.preferred(contenders)


def _confirm(study: Study, candidate: Trial) -> Action:
    state = confirm(study, candidate)
    if state.verdict:
        return conclude(study)
    runs = [trial for trial in study.under_this_budget if trial.role == Role.CONFIRMATION]
    settings = {} if state.baseline_next else candidate.settings
    first_tries = sum(run.spec.repeats is None for run in runs)
    is_retry = bool(runs) and (runs[-1].status.inconclusive or first_tries >= PROOF.most_runs)
    if is_retry and budget.retries_left(study) <= 0:
        if first_tries >= PROOF.most_runs:
            return conclude(study, unproven="too many of its runs were interrupted, disturbed or failed")
        is_retry = False
    stopped = any(run.status.cause == Cause.BUDGET_SPENT for run in runs)
    if stopped or not budget.expected(study, settings).within(budget.left(study)):
        return conclude(study, unproven="the budget ran out")
    if constraint_violation := study.constraint_violation(candidate.settings):
        return conclude(study, constraint_violation, "Raise spec.budget.steps to search for others.")
    origin = "candidate" if settings else "baseline"
    repeats = runs[-1].spec.number if is_retry else None
    return _trial(study, Role.CONFIRMATION, settings, origin, candidate=candidate.spec.number, repeats=repeats)
