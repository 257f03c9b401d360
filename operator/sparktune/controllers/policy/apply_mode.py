"""Apply mode: decides whether a SparkTuningJob's result may be given to a recurring job's runs."""

from dataclasses import replace

from sparktune import safety
from sparktune.analysis.memory import need_after
from sparktune.api.history import HistorySpec, Origin, Progress
from sparktune.api.policy import PolicySpec
from sparktune.api.status import Fingerprint
from sparktune.controllers.policy.results import ConfirmedResult
from sparktune.policy import machine
from sparktune.search.plan import Plan


def apply(
    history: HistorySpec, policy: PolicySpec, plan: Plan, result: ConfirmedResult | None, tuned: Fingerprint | None
) -> str | None:
    """Applies the result, or returns why it cannot. `tuned` identifies the application that it was found for."""
    progress, limited = history.progress, policy.limits.cores or policy.limits.memory
    if result is None and progress.good.origin == Origin.RESCUE:
        return None  # Deleting a finished SparkTuningJob must not bring the failures back.
    obstacle = None
    if result is None or tuned is None:
        obstacle = "No SparkTuningJob has a confirmed result for it."
    elif not _still_describes(result, tuned, progress):
        obstacle = f"Its settings have changed since SparkTuningJob {result.job} tuned it."
    elif violations := safety.check(plan.baseline, result.evaluation.settings, _evidence(history, plan, result)):
        obstacle = f"The result of {result.job} is not safe, so tune it again. {violations[0]}."
    elif limited and (violation := plan.capacity_violation(result.evaluation.settings)):
        obstacle = f"The result of {result.job} is not applied: {violation}."
    elif result.evaluation.settings in progress.withdrawn:
        obstacle = f"The result of {result.job} was withdrawn, after runs with it failed or were slow."
    machine.apply_result(history, policy, result.evaluation if result and not obstacle else None)
    return obstacle


def _still_describes(result: ConfirmedResult, tuned: Fingerprint, progress: Progress) -> bool:
    """A rescue holds until the user changes the job's size. Any other result holds until they change any setting."""
    is_rescue = result.evaluation.origin == Origin.RESCUE
    return tuned.sizes == progress.sizes if is_rescue else tuned.settings == progress.fingerprint


def _evidence(history: HistorySpec, plan: Plan, result: ConfirmedResult) -> safety.Evidence:
    """Adds what production runs of the user's own settings have shown to the evidence of the tuning."""
    need = result.evidence.memory
    own = [run.status for run in history.runs if not run.settings and run.status.outcome]
    for status in own if need.readings else []:
        need = need_after(need, plan.baseline, status)
    ran_out = need.ran_out or history.progress.need.ran_out
    return replace(result.evidence, memory=need.model_copy(update={"ran_out": ran_out}), in_force=True)
