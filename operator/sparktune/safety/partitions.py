"""Fewer and larger tasks save overhead today. They must leave room for the input to grow."""

from collections.abc import Iterator

from sparktune.safety.change import Change, Violation
from sparktune.spark.catalogue import ADVISORY_SIZE, EXECUTOR_CORES, EXECUTORS, PARALLELISM, PARTITIONS, SPLIT_SIZE

# Adaptive execution can merge a query's spare partitions. An RDD pays for each in full, so it may have fewer.
_MIN_PARTITIONS, _MIN_PARALLELISM = 16, 4
_TASKS_PER_SLOT = 2
_TASK_MIB = 128
_GROWTH, _GROWTH_IN_FORCE = 4, 2


def unset_parallelism(change: Change) -> Iterator[Violation]:
    if PARALLELISM in change.settings and PARALLELISM not in change.app.conf and not change.names(PARALLELISM):
        reason = "while it is unset, a shuffle has as many partitions as its input, and so grows with it"
        yield Violation(PARALLELISM, reason, lasting=True)


def room_to_grow(change: Change) -> Iterator[Violation]:
    for key in (key for key in PARTITIONS if key in change.settings):
        if (asked := change.range(key).low) is not None:
            yield from change.at_least(key, asked, "that is the min in parameters")
        elif key == PARALLELISM and key not in change.app.conf:
            seen = max((run.reduces.tasks for run in change.evidence.metrics if run.reduces), default=0)
            yield from change.at_least(key, seen, f"a shuffle of the job has {seen} partitions while it is unset")
        elif change.after(key) < (own := change.before(key)):
            least, reason = _fewest(change, key, own)
            yield from change.at_least(key, min(own, least), reason)


def larger_tasks(change: Change) -> Iterator[Violation]:
    """On a job with few tasks a larger size does nothing today, so no trial would show what it does later."""
    metrics = change.evidence.metrics
    sized_by = {SPLIT_SIZE: [run.scans for run in metrics], ADVISORY_SIZE: [run.reduces for run in metrics]}
    for key, stages in sized_by.items():
        if key not in change.settings or change.names(key) or change.after(key) <= (own := change.before(key)):
            continue
        tasks = max((stage.tasks for stage in stages if stage), default=0)
        if change.evidence.spilled:
            yield Violation(key, "the job spills, and a larger task would hold more")
        elif change.after(key) > (most := own * max(1, tasks // (_TASKS_PER_SLOT * _slots(change)))):
            yield Violation(key, "no run has shown enough tasks to keep the slots busy with larger ones", most)


def _fewest(change: Change, key: str, own: float) -> tuple[float, str]:
    if change.evidence.spilled:
        return own, "the job spills, and with fewer partitions each task would hold more"
    usual = max(_MIN_PARALLELISM if key == PARALLELISM else _MIN_PARTITIONS, _TASKS_PER_SLOT * _slots(change))
    if not (shuffle := max((run.largest_shuffle_mib for run in change.evidence.metrics), default=0)):
        return max(usual, own / 2), "no run has shown the size of the job's shuffles, so it is at most halved"
    growth = _GROWTH_IN_FORCE if change.evidence.in_force else _GROWTH
    least = max(usual, growth * shuffle / _TASK_MIB)
    return least, f"{least:.0f} partitions are needed to keep the slots busy, and tasks small as the input grows"


def _slots(change: Change) -> float:
    app = change.app
    executors = next((change.after(key) for key in EXECUTORS if key in change.settings), app.executors)
    growth = max(1, executors) / max(1, app.executors) * change.after(EXECUTOR_CORES) / change.before(EXECUTOR_CORES)
    return app.slots * growth
