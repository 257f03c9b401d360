"""How a tuning ends, and the figures that say so."""

import statistics
from dataclasses import dataclass

from sparktune.analysis.stored_profile import profile_of
from sparktune.api.status import Figures, Gain, JobStatus, Phase, Verdict
from sparktune.api.trial import Role, Trial
from sparktune.search.plan import Plan
from sparktune.spark import units
from sparktune.spark.catalogue import Settings
from sparktune.tuning import budget
from sparktune.tuning.confirmation import Confirmation, confirmations
from sparktune.tuning.reasons import changes, remarks
from sparktune.tuning.sequential_test import LEAST_GAIN
from sparktune.tuning.study import Study

PHASES = {
    Role.BASELINE: Phase.BASELINE,
    Role.TRAINING: Phase.TRAINING,
    Role.STEP: Phase.TUNING,
    Role.CONFIRMATION: Phase.CONFIRMING,
}


@dataclass(frozen=True)
class Result:
    verdict: Verdict | None  # a tuning that failed has none
    reason: str
    message: str
    confirmation: Confirmation | None = None

    @property
    def settings(self) -> Settings:
        return self.confirmation.candidate.settings if self.confirmation and self.confirmation.won else {}


def failure(reason: str, message: str) -> Result:
    return Result(None, reason, message)


def conclude(study: Study, unproven: str | None = None, remedy: str = "Raise spec.budget to go on.") -> Result:
    """`unproven` says why a candidate's confirmation cannot go on."""
    states = confirmations(study)
    if winners := [
        state for state in states if state.won and not study.plan.capacity_violation(state.candidate.settings)
    ]:
        return _won(study, max(winners, key=lambda state: _merit(study, state)))
    if unproven:
        return Result(Verdict.UNCONFIRMED, "Unconfirmed", f"The best settings are not proven: {unproven}. {remedy}")
    latest = max(states, key=lambda state: state.candidate.spec.number, default=None)
    if not study.baseline:
        return failure(latest.reason, latest.message) if latest and latest.verdict else _not_rescued(study)
    if latest and latest.verdict == Verdict.NO_IMPROVEMENT:
        return Result(latest.verdict, latest.reason, latest.message, latest)
    if study.is_late(study.baseline) and study.best == study.baseline:
        reason = "LimitsTooTight" if _cannot_grow(study.plan) else "DeadlineMissed"
        message = f"No run both met the deadline and beat the baseline, within limits of {study.plan.limits}."
        return Result(Verdict.NO_IMPROVEMENT, reason, message)
    if (
        not study.searched
        and any(budget.searches_left(study).values())
        and not budget.reserve(study).within(budget.left(study) + budget.expected(study, {}) * -1)
    ):
        message = "The budget cannot hold a step and its confirmation. Raise spec.budget to go on."
        return Result(Verdict.UNCONFIRMED, "BudgetSpent", message)
    bar = study.objective(study.baseline) * (1 - LEAST_GAIN)
    better = (trial for trial in study.searched if trial.status.measured and study.score(trial) < bar)
    refusal = next(filter(None, (study.constraint_violation(trial.settings) for trial in better)), None)
    if not study.searched and profile_of(study.baseline.status):
        message = "The baseline's run shows nothing that a safe change of settings would mend."
        return Result(Verdict.NO_IMPROVEMENT, "NoBetterSettings", message)
    message = (
        f"No trial that beat the baseline may be published ({refusal})." if refusal else "No trial beat the baseline."
    )
    return Result(Verdict.NO_IMPROVEMENT, "NoBetterSettings", message)


def _merit(study: Study, state: Confirmation) -> tuple[bool, float]:
    if state.evidence and not state.buys_time:
        return True, state.evidence.gain
    return False, -study.objective(state.candidate)


def _won(study: Study, state: Confirmation) -> Result:
    if state.verdict == Verdict.IMPROVED and (evidence := state.evidence):
        late = "The baseline misses the deadline, and these settings meet it. " if state.buys_time else ""
        proven = "duration" if state.buys_time else study.plan.spec.objective.minimize
        message = (
            f"{late}The {proven} is {evidence.gain:.1%} lower "
            f"(95% interval {evidence.low:.1%} to {evidence.high:.1%}, from {len(state.compared)} runs)."
        )
    else:
        message = f"The baseline runs out of memory. These settings completed {len(state.candidate_runs)} fresh runs."
    return Result(state.verdict, state.reason, message, state)


def _cannot_grow(plan: Plan) -> bool:
    asked = plan.size({}).total
    return plan.limits.memory_mib < asked.memory_mib * 1.1


def _not_rescued(study: Study) -> Result:
    cause = next(filter(None, (trial.status.memory_cause for trial in study.trials)))
    tried = f"The baseline runs out of memory ({cause}), and {len(study.searched)} trials found nothing that works"
    largest = max(study.plan.size(trial.settings).total.memory_mib for trial in study.trials)
    if _cannot_grow(study.plan) or largest > study.plan.limits.memory_mib * 0.85:
        return failure("LimitsTooTight", f"{tried} within {study.plan.limits}. Raise spec.limits.memory to go on.")
    return failure("OutOfMemory", f"{tried}. Raise spec.budget to go on.")


def summarise(study: Study, result: Result | None) -> JobStatus:
    """Returns the part of a job's status that follows from its trials."""
    status = JobStatus(
        phase=PHASES[study.trials[-1].role] if study.trials else Phase.PENDING,
        steps=f"{study.made(Role.STEP)}/{study.plan.spec.budget.steps}",
        trials=len(study.trials),
        max_launches=budget.max_launches(study),
        baseline=_figures(study.baseline, [study.baseline]) if study.baseline else None,
        best=_figures(study.best, [study.best]) if study.best else None,
        notes=study.plan.notes,
    )
    # A running trial's spending changes by the second, and is not worth a write each time.
    finished = [trial.status for trial in study.trials if trial.status.outcome]
    status.spent.core_hours = round(sum(run.core_hours for run in finished), 5)
    gib_hours = sum(run.gib_hours for run in finished)
    status.spent.cost = round(study.plan.prices.of(status.spent.core_hours, gib_hours), 5)
    if result:
        status.phase = Phase.SUCCEEDED if result.verdict else Phase.FAILED
        status.verdict, status.changes = result.verdict, changes(study, result.settings)
        status.remarks = remarks(study, result.settings) or None
        if result.confirmation:
            _add_proof(status, study, result.confirmation)
    return status


def _add_proof(status: JobStatus, study: Study, state: Confirmation) -> None:
    if evidence := state.evidence:
        percent, low, high = (round(100 * share, 1) for share in (evidence.gain, evidence.low, evidence.high))
        status.gain = Gain(percent=percent, low_percent=low, high_percent=high, pairs=evidence.pairs)
    if state.verdict == Verdict.RESCUED:
        status.best = _figures(state.candidate, state.candidate_runs)
    elif state.won and study.baseline:
        fresh = [run for run in state.compared if run.role == Role.CONFIRMATION]
        status.baseline = _figures(study.baseline, [run for run in fresh if not run.settings] or [study.baseline])
        status.best = _figures(state.candidate, [run for run in fresh if run.settings] or [state.candidate])
        status.speedup = f"{status.baseline.seconds / status.best.seconds:.2f}x"
        status.saving = f"{1 - status.best.cost / status.baseline.cost:.0%}"


def _figures(first: Trial, runs: list[Trial]) -> Figures:
    seconds = statistics.median_low(run.status.seconds or 1 for run in runs)
    cost = statistics.median_low(run.status.cost or 1e-12 for run in runs)
    return Figures(
        trial=first.name,
        duration=units.duration_text(seconds),
        seconds=round(seconds, 3),
        cost=float(f"{cost:.5g}"),
        settings=first.settings,
    )
