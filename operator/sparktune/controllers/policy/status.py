"""Sums a policy's jobs up, in its status, its conditions and its metrics."""

from dataclasses import dataclass
from typing import Self

from sparktune.api.history import HistorySpec
from sparktune.api.policy import Mode, PolicyStatus
from sparktune.controllers import metrics
from sparktune.controllers.policy.history import Policy
from sparktune.policy import machine
from sparktune.policy.retirement import Activity
from sparktune.policy.states import holds_deadline


@dataclass(frozen=True)
class JobSummary:
    """This is all that a policy needs of a job, so that the histories of idle jobs can stay packed."""

    finished: int
    cost: float
    saved: float
    stalled: str | None
    late: str | None
    dependent: bool
    activity: Activity | None

    @classmethod
    def of(cls, history: HistorySpec, activity: Activity | None) -> Self:
        return cls(
            history.finished,
            history.cost,
            history.saved,
            stalled=f"{history.job}: {history.message}" if history.state == "Stalled" else None,
            late=f"{history.job}: {history.progress.late}." if history.progress.late else None,
            dependent=bool(history.decision and history.decision.essential),
            activity=activity,
        )


def summarise(policy: Policy, jobs: list[JobSummary], notes: list[str], has_webhook: bool) -> PolicyStatus:
    """It also sets the policy's conditions and metrics."""
    saved, cost = sum(each.saved for each in jobs), sum(each.cost for each in jobs)
    finished, saving = sum(each.finished for each in jobs), machine.saving_text(saved, cost)
    stalled, late = (sorted(filter(None, (getattr(each, name) for each in jobs))) for name in ("stalled", "late"))
    if policy.spec.mode != Mode.RECOMMEND and not has_webhook:
        ready = False, "WebhookOff", "It only gives advice: set the chart's webhook.enabled to change runs."
    elif stalled:
        ready = False, "JobsStalled", " ".join(stalled[:3])
    else:
        ready = True, "Following", "`kubectl get sparktuninghistories -o wide` shows each job."
    policy.set_condition("Ready", *ready[:2], " ".join([ready[2], *notes[:5]]))
    if holds_deadline(policy.spec):
        message = " ".join(late[:3]) or "No job is late at its limits."
        reason = "WithinLimits" if not late else "LimitsTooTight" if "spec.limits" in message else "CannotGrow"
        policy.set_condition("DeadlineMet", not late, reason, message)
    else:
        policy.conditions.pop("DeadlineMet", None)
    dependent = sum(each.dependent for each in jobs)
    metrics.show_policy(policy.namespace, policy.name, len(jobs), finished, saved, len(late), dependent)
    return PolicyStatus(jobs=len(jobs), runs=finished, saved=float(f"{saved:.3g}"), saving=saving)
