"""Runs that were measured elsewhere, as experience."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sparktune.api.model import Run
from sparktune.api.trial import Outcome
from sparktune.spark.catalogue import Settings
from sparktune.spark.documents import digest
from sparktune.spark.effects import SLOTS, TOTAL_HEAP, features

Task = tuple[str, str, str]
"""A workload, its input size and the cluster."""


@dataclass(frozen=True)
class Measured:
    task: Task
    settings: Settings
    seconds: float
    failed: bool
    uid: str = ""


def experience_of(measured: Iterable[Measured]) -> list[Run]:
    """Each task's median run stands in for its baseline. A task with no run that finished is left out."""
    tasks = defaultdict(list)
    for run in measured:
        tasks[run.task].append(run)
    experience = []
    for (workload, size, cluster), runs in tasks.items():
        if not (finished := [run for run in runs if not run.failed]):
            continue
        seconds = statistics.median_low(run.seconds for run in finished)
        baseline = features(next(run.settings for run in finished if run.seconds == seconds))
        # Under the names of the built-in workloads, or of an applicationRef, they count as that job's.
        shared = Run(
            uid="",
            workload=digest([workload, size]),
            family=digest([workload]),
            cluster=cluster or None,
            local=False,
            settings={},
            outcome=Outcome.SUCCEEDED,
            baseline_seconds=seconds,
            baseline_slots=max(1, round(2 ** baseline[SLOTS])),
            baseline_memory_mib=max(1, round(2 ** baseline.get(TOTAL_HEAP, 10))),
        )
        for run in runs:
            outcome = Outcome.FAILED if run.failed else Outcome.SUCCEEDED
            own = {"uid": run.uid, "settings": run.settings, "outcome": outcome, "seconds": run.seconds}
            experience.append(shared.model_copy(update=own))
    return experience
