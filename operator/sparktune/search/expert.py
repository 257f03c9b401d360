"""The moves that an engineer would try next, from the best run so far. One that loses is not made again."""

import math
from collections.abc import Iterator

from sparktune.analysis import rules
from sparktune.analysis.memory import execution_memory_key
from sparktune.api.trial import Trial
from sparktune.search.sampling import Move, Numbers, Suggestion, scaled, suggestion_of
from sparktune.spark.catalogue import (
    DRIVER_CORES,
    DRIVER_MEMORY,
    EXECUTOR_CORES,
    EXECUTOR_MEMORY,
    EXECUTORS,
    OFF_HEAP,
    PARTITIONS,
)
from sparktune.spark.edits import with_settings
from sparktune.tuning.study import NOISE, Study, is_inconclusive

EXPERT = "diagnosis"
_SHRINKS = {
    "fewer-executors": EXECUTORS,
    "fewer-cores": (EXECUTOR_CORES,),
    "less-memory": (EXECUTOR_MEMORY, "spark.executor.memoryOverhead"),
    "less-off-heap": (OFF_HEAP,),
    "smaller-driver": (DRIVER_CORES, DRIVER_MEMORY, "spark.driver.memoryOverhead"),
}
_SECONDS_A_WAVE = 30


def expert_step(study: Study, best: Trial) -> Suggestion | None:
    """Everything that the best run's metrics call for, at once. It is made one time."""
    if not (metrics := best.status.complete_metrics) or any(t.spec.origin == EXPERT for t in study.searched):
        return None
    return suggestion_of(study, best, EXPERT, rules.first_step(study, best, metrics))


def advice(study: Study, best: Trial) -> list[Suggestion]:
    now = study.plan.space.numbers(best.spec.settings)
    saving = study.plan.minimizes_cost and (best.status.seconds or 0) <= study.allowed_seconds
    metrics = best.status.complete_metrics
    moves = rules.findings(study, best, metrics) if metrics else list(_rules_of_thumb(study, best, now, not saving))
    # It takes several changes at once, which no step on a production run may make.
    if study.evidence.step_from is None and any(now.get(key, 1) > 1 for key in EXECUTORS):
        merged = scaled(now, 2, EXECUTOR_CORES, EXECUTOR_MEMORY, "spark.executor.memoryOverhead")
        halved = {key: now[key] // 2 for key in EXECUTORS if key in now}
        why = "Larger executors share their start-up, their caches and their broadcasts."
        moves.append(Move("fewer-larger-executors", merged | halved, why))
    moves = [move for move in moves if not _losses(study, move.name)]
    if saving:
        why = "The job still ends in time with less."
        for name, keys in _SHRINKS.items():
            if (losses := _losses(study, name)) < 2:
                moves.append(Move(name, scaled(now, 0.7 if losses else 0.5, *keys), why))
    return list(filter(None, (suggestion_of(study, best, move.name, [move]) for move in moves)))


def _losses(study: Study, move: str) -> int:
    tries = [trial for trial in study.searched if trial.spec.origin == move and not is_inconclusive(trial)]
    return sum(
        not study.eligible(trial)
        or bool((best := study.before(trial).incumbent) and study.score(trial) > (1 - NOISE) * study.score(best))
        for trial in tries
    )


def _rules_of_thumb(study: Study, best: Trial, now: Numbers, may_grow: bool) -> Iterator[Move]:
    """For a run whose metrics could not be read."""
    space, seconds = study.plan.space, best.status.seconds or 0
    if may_grow:
        yield Move("more-cores", scaled(now, 2, EXECUTOR_CORES), "More tasks run at once.")
        yield Move("more-executors", scaled(now, 2, *EXECUTORS), "More tasks run at once.")
        memory = execution_memory_key(study.plan.baseline)
        yield Move("more-memory", scaled(now, 2, memory), "With more memory, tasks spill less.")
    slots = with_settings(study.plan.baseline, best.spec.settings).slots
    partitions = str(slots * min(16, math.ceil(seconds / _SECONDS_A_WAVE)))
    fitted = dict.fromkeys(PARTITIONS, partitions)
    if not any(trial.spec.origin == "fit-partitions" for trial in study.searched):
        why = f"The job runs for {seconds:.0f} s on {slots} slots, and each task has an overhead of its own."
        yield Move("fit-partitions", space.given(fitted), why)
    why = "A batch job has no use for the default collector's short pauses."
    yield Move("throughput-collector", space.given(rules.THROUGHPUT_COLLECTOR), why)
    yield Move("kryo", space.given(rules.KRYO), "Kryo serialises faster than Java does.")
