"""Where a recurring job stands, in words."""

from sparktune.api.history import HistorySpec
from sparktune.api.policy import Mode, PolicySpec
from sparktune.policy.machine import holds_deadline


def describe(history: HistorySpec, policy: PolicySpec) -> tuple[str, str]:
    """A state, and its message."""
    progress, good = history.progress, history.progress.good
    changes = ", ".join(f"{key}={value}" for key, value in good.settings.items())
    standing = f"Its good settings are {changes or 'its own'}."
    if holds_deadline(policy):
        return ("Late", f"{progress.late}.") if progress.late else ("Holding", standing)
    if progress.back_to:
        return "SteppedBack", f"A run failed or was slow, so the next has its {progress.back_to.lower()} settings."
    if progress.reproving_since is not None and good.settings:
        return "Confirming", f"Its code is new, and its runs are testing whether the settings still hold. {standing}"
    if policy.mode == Mode.APPLY:
        return "Applying", standing
    if progress.candidate:
        return "Confirming", f"A step looked better, and fresh runs are testing it. {standing}"
    if progress.resting:
        return "Resting", f"It takes no more steps until the job changes. {standing}"
    if progress.step or progress.steps:
        return "Tuning", standing
    return "Observing", "It waits for three runs of the job's own settings."
