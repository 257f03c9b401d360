"""Judges single runs: when to stop one, and what a finished one is worth."""

import math

from sparktune.api.metrics import RunMetrics
from sparktune.api.trial import SEARCH_ROLES, Cause, Outcome, Role, Trial, TrialSpec, TrialStatus
from sparktune.spark import units
from sparktune.tuning import budget, neighbours
from sparktune.tuning.config import TUNING
from sparktune.tuning.study import Study


def stop_cause(study: Study, trial: Trial, lookahead_seconds: float) -> tuple[Cause, str] | None:
    """Returns the reason why a running trial must stop now. It is next looked at in `lookahead_seconds`."""
    if study.plan.spec.suspend:
        return Cause.SUSPENDED, "The job was suspended."
    cores = sum(study.plan.size(other.settings).total.cores for other in study.running)
    needed = budget.Amount(lookahead_seconds, cores * lookahead_seconds / 3600)
    if trial.role in SEARCH_ROLES:
        needed += budget.reserve(study)
    if not needed.within(budget.left(study)):
        return Cause.BUDGET_SPENT, "Stopped to keep within the budget."
    if trial.settings and trial.status.memory_loss:
        return trial.status.memory_loss, "Stopped at its first loss to memory: it could never be published."
    if (idle := trial.status.seconds_without_progress or 0) > study.plan.progress_timeout_seconds:
        return Cause.NO_PROGRESS, (
            f"It finished no task and read no data for {units.duration_text(idle)}. "
            "If the job is meant to be quiet for so long, raise spec.budget.progressTimeout."
        )
    if trial.status.run_seconds > (limit := cutoff_seconds(study, trial)):
        return Cause.CUT_OFF, f"Stopped after {units.duration_text(limit)}, well past the best run."
    return None


def cutoff_seconds(study: Study, trial: Trial) -> float:
    """It is on the clock of `run_seconds`, which is the only one that can be read in mid-run."""
    best = study.best
    if not trial.settings and study.baseline:
        return TUNING.cutoff_of_baseline * study.baseline.status.run_seconds + TUNING.cutoff_grace_seconds
    if not trial.settings or not best:
        return math.inf
    confirming = trial.role == Role.CONFIRMATION
    reference = (study.baseline or best) if confirming else best
    seconds = (reference.status.seconds or 0) * (TUNING.cutoff_of_baseline if confirming else TUNING.cutoff_of_best)
    if study.plan.minimizes_cost:
        rates = [study.plan.prices.per_second(study.plan.size(t.settings).total) for t in (reference, trial)]
        seconds = min(seconds * rates[0] / rates[1], study.allowed_seconds * TUNING.cutoff_of_allowed)
    return max(seconds, reference.status.seconds or 0) + _untimed_seconds(study) + TUNING.cutoff_grace_seconds


def collects_metrics(study: Study, trial: Trial) -> bool:
    """Giving metrics costs a run time, and a comparison must be of the runs that the user will have."""
    return trial.role != Role.CONFIRMATION or not (trial.settings or study.baseline)


def most_seconds(study: Study, spec: TrialSpec) -> float:
    """Returns how long a trial that starts now can run within the budget, even if nothing watches it."""
    left, cores = budget.left(study), study.plan.size(spec.settings).total.cores
    sharing = study.plan.spec.parallelism if spec.role == Role.TRAINING else 1
    return min(left.seconds, left.core_hours * 3600 / cores / sharing)


def review(study: Study, trial: Trial) -> TrialStatus:
    """Completes the status that a runner gave a finished trial."""
    status = trial.status.model_copy()
    if status.seconds is None and status.outcome in (Outcome.SUCCEEDED, Outcome.TOO_SLOW):
        status.seconds = round(max(status.run_seconds - _untimed_seconds(study), 0.5), 3)
    if status.seconds is None:
        return status
    plan, earlier = study.plan, study.before(trial).trials
    status.cost = plan.prices.of_run(
        plan.application(trial.settings), status.seconds, status.core_hours, status.gib_hours
    )
    beside_others = trial.role == Role.TRAINING and plan.spec.parallelism > 1
    if not beside_others and neighbours.disturbed(trial, earlier):
        status.disturbed = True
    if status.outcome == Outcome.SUCCEEDED and (fault := _wrong_work(study, trial, status)):
        return status.ended(*fault).model_copy(update={"disturbed": None})
    return status


def _untimed_seconds(study: Study) -> float:
    """Returns the time of start-up and shutdown, which a workload's own timer leaves out."""
    gaps = [t.status.run_seconds - (t.status.seconds or 0) for t in study.trials if t.status.measured]
    return min(gaps, default=0) if study.plan.own_timer else 0


def _wrong_work(study: Study, trial: Trial, status: TrialStatus) -> tuple[Cause, str] | None:
    reference = study.reference
    if not reference:
        return None
    if status.checksum != reference.status.checksum:
        return Cause.WRONG_RESULT, f"Its checksum is {status.checksum}, not {reference.status.checksum}."
    if status.checksum or not trial.settings:
        return None
    cores = [study.plan.size(t.settings).total.cores for t in (reference, trial)]
    floor = (reference.status.seconds or 0) * TUNING.implausible_share * min(1, cores[0] / cores[1])
    if (status.seconds or 0) >= floor:
        return None
    # A confirmation run has no metrics, so the run that found its settings speaks for it.
    twins = [each.status for each in study.searched if each.settings == trial.settings and each.status.measured]
    shown = [run.metrics for run in [status, *twins] if run.metrics]
    expected = reference.status.complete_metrics
    if expected and shown and _did_the_work(shown[0], expected):
        return None
    return (
        Cause.IMPLAUSIBLY_FAST,
        "It ended too soon, and nothing shows that it did the baseline's work. Did its output exist?",
    )


def _did_the_work(run: RunMetrics, baseline: RunMetrics) -> bool:
    """It goes by what was read, since tasks and shuffles follow the settings. A job may make its own input, though."""
    for name in ("input_records", "input_mib", "stages"):
        if expected := getattr(baseline, name):
            return bool((getattr(run, name) or 0) > TUNING.same_work_share * expected)
    return False
