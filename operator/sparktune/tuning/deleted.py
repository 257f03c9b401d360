"""Placeholders for trials that someone deleted, so that no name is launched twice and what they spent stays spent."""

from datetime import datetime

from sparktune.api.status import JobStatus
from sparktune.api.trial import Cause, Role, Trial, TrialSpec, TrialStatus
from sparktune.tuning.study import Study

ORIGIN = "deleted"


def placeholders(study: Study, status: JobStatus) -> list[TrialSpec]:
    """A deleted trial's role is not known, so each takes one of the steps."""
    if not study.trials and not status.spent.core_hours:
        return []  # the first trial is counted before it exists
    present = {trial.spec.number for trial in study.trials}
    proved = {trial.spec.candidate: trial.settings for trial in study.trials if trial.settings}
    return [
        TrialSpec(
            number=number,
            role=Role.STEP,
            origin=ORIGIN,
            settings=proved.get(number, {}),
            budget_key=study.plan.budget_key,
        )
        for number in range(max(status.trials, max(present, default=0)))
        if number not in present
    ]


def ending(study: Study, placeholder: Trial, status: JobStatus, now: datetime) -> TrialStatus:
    """It is charged what the status counts and no trial does or, if it was running, the most that it can have cost."""
    ended = [trial.status for trial in study.trials if trial.status.outcome]
    limits = study.plan.limits
    core_hours = max(0.0, round(status.spent.core_hours - sum(run.core_hours for run in ended), 4))
    if not core_hours and placeholder == study.trials[-1]:
        since = max(filter(None, [status.spent.since, *(run.finished_at for run in ended)]), default=now)
        core_hours = limits.cores * (now - since).total_seconds() / 3600
    size = study.plan.size({}).total
    spent = TrialStatus(core_hours=core_hours, gib_hours=core_hours * size.memory_mib / 1024 / size.cores)
    return spent.ended(Cause.DELETED, "Someone deleted this trial. Only what it spent is known.")
