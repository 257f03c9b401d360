"""For a job that runs out of memory: more for whatever ran out last, or else less to do in each task."""

from collections.abc import Iterator

from sparktune.api.trial import Cause
from sparktune.search.sampling import launchable
from sparktune.search.strategy import Observation, Origin, Suggestion, SuggestionRequest
from sparktune.spark.catalogue import (
    ADVISORY_SIZE,
    EXECUTOR_CORES,
    EXECUTORS,
    OFF_HEAP,
    PARTITIONS,
    SIZING,
    SPLIT_SIZE,
    Settings,
)
from sparktune.spark.space import Numbers, scaled


def rescue(request: SuggestionRequest) -> Suggestion | None:
    if not (last := next((trial for trial in reversed(request.trials) if trial.status.memory_cause), None)):
        return None
    why = f"The job ran out of memory ({last.status.memory_cause})."
    for name, numbers in _remedies(request, last):
        if settings := launchable(request, numbers):
            return Suggestion(settings, Origin.RULE, dict.fromkeys(settings, why), name)
    return None


def _remedies(request: SuggestionRequest, last: Observation) -> Iterator[tuple[str, Numbers]]:
    now, cause = request.plan.space.numbers(last.settings), last.status.memory_cause
    role = "driver" if cause in (Cause.DRIVER_HEAP, Cause.DRIVER_OOM_KILLED) else "executor"
    outside_heap = cause not in (Cause.DRIVER_HEAP, Cause.EXECUTOR_HEAP) and not request.plan.baseline.local_threads
    heap, overhead = f"spark.{role}.memory", (f"spark.{role}.memoryOverhead", f"spark.{role}.memoryOverheadFactor")
    # Changes that did not help are left behind, or the result would carry them into production.
    kept = {key: value for key, value in last.settings.items() if key in SIZING - {EXECUTOR_CORES}}
    sized = request.plan.space.numbers(kept)
    if cause == Cause.EXECUTOR_OFF_HEAP and OFF_HEAP in sized:
        grown = sized | scaled(sized, 2, OFF_HEAP)
    elif outside_heap:
        # The heap's size also bounds direct memory, and sets the overhead once its factor is at its most.
        grown = sized | scaled(sized, 2.5, *overhead) | scaled(sized, 1.5, heap)
    else:
        grown = sized | scaled(sized, 2, heap)

    def pod_mib(settings: Settings) -> float:
        return request.plan.size(settings).pods[role][0].spark.memory_mib

    for name, numbers in (("more-memory", grown), ("fewer-larger-executors", grown | scaled(grown, 0.5, *EXECUTORS))):
        settings = request.plan.fit(numbers, {}, request.evidence)
        if settings and pod_mib(settings) > 1.1 * pod_mib(last.settings):
            yield name, numbers
    smaller = scaled(now, 4, *PARTITIONS) | scaled(now, 0.25, SPLIT_SIZE)
    yield "smaller-tasks", now | smaller | scaled(now, 0.5, EXECUTOR_CORES, ADVISORY_SIZE)
