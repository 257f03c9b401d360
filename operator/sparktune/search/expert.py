"""The moves that an engineer would try next, from the best run so far. One that loses is not made again."""

import math
from collections.abc import Iterator

from sparktune import safety
from sparktune.analysis import rules
from sparktune.analysis.memory import execution_memory_key, heap_key
from sparktune.analysis.rules import Move
from sparktune.api.metrics import RunMetrics
from sparktune.search.config import RANKING
from sparktune.search.sampling import suggestion_of
from sparktune.search.strategy import Observation, Origin, Suggestion, SuggestionRequest
from sparktune.spark.catalogue import (
    DRIVER_CORES,
    DRIVER_MEMORY,
    EXECUTOR_CORES,
    EXECUTOR_MEMORY,
    EXECUTORS,
    OFF_HEAP,
    PARTITIONS,
    Settings,
)
from sparktune.spark.space import Numbers, scaled

_SHRINKS = {
    "fewer-executors": EXECUTORS,
    "fewer-cores": (EXECUTOR_CORES,),
    "less-memory": (EXECUTOR_MEMORY, "spark.executor.memoryOverhead"),
    "less-off-heap": (OFF_HEAP,),
    "smaller-driver": (DRIVER_CORES, DRIVER_MEMORY, "spark.driver.memoryOverhead"),
}
_SECONDS_A_WAVE = 30


def expert_step(request: SuggestionRequest, best: Observation) -> Suggestion | None:
    """Makes every change that the best run's metrics leave little doubt of, together."""
    earlier = [trial for trial in request.searched if trial.origin == Origin.DIAGNOSIS]
    # More pods or larger ones can lose on busy nodes, which says nothing against the changes that came with them.
    lost_by_growing = (
        len(earlier) == 1 and request.plan.price_ratio(earlier[0].settings) > 1 and _losses(request, Origin.DIAGNOSIS)
    )
    if not best.status.complete_metrics or (earlier and not lost_by_growing):
        return None
    run = _context(request, best, best.status.complete_metrics, best.settings)
    sizes = [] if earlier else rules.apply(rules.SIZING_RULES, run)
    resized = run.now | {key: number for move in sizes for key, number in move.changes.items()}
    # Partitions follow the new size.
    fitted = request.plan.fit(resized, best.settings, request.evidence) or best.settings
    faults = rules.apply(rules.CERTAIN_RULES, _context(request, best, run.metrics, fitted))
    return suggestion_of(request, best, Origin.DIAGNOSIS, [*sizes, *faults])


def _context(request: SuggestionRequest, best: Observation, metrics: RunMetrics, settings: Settings) -> rules.Context:
    plan, now = request.plan, request.plan.space.numbers(settings)
    doubled = plan.space.settings(now | scaled(now, 2, EXECUTOR_CORES))
    refused = {violation.key for violation in safety.check(plan.baseline, doubled, request.evidence)}
    return rules.Context(
        app=plan.application(plan.space.settings(now)),
        space=plan.space,
        now=now,
        metrics=metrics,
        seconds=best.status.seconds or 0,
        saving_within=request.allowed_seconds if plan.minimizes_cost and not request.is_late(best) else None,
        need=request.evidence.memory,
        heap_holds_more_cores=heap_key(plan.baseline) not in refused,
    )


def advice(request: SuggestionRequest, best: Observation) -> list[Suggestion]:
    now = request.plan.space.numbers(best.settings)
    saving = request.plan.minimizes_cost and not request.is_late(best)
    if metrics := best.status.complete_metrics:
        moves = rules.apply(rules.ALL_RULES, _context(request, best, metrics, best.settings))
    else:
        moves = list(_rules_of_thumb(request, best, now, not saving))
    # It takes several changes at once, which no step on a production run may make.
    if request.evidence.step_from is None and any(now.get(key, 1) > 1 for key in EXECUTORS):
        merged = scaled(now, 2, EXECUTOR_CORES, EXECUTOR_MEMORY, "spark.executor.memoryOverhead")
        halved = {key: now[key] // 2 for key in EXECUTORS if key in now}
        why = "Larger executors share their start-up, their caches and their broadcasts."
        moves.append(Move("fewer-larger-executors", merged | halved, why))
    moves = [move for move in moves if not _losses(request, move.name)]
    if saving:
        why = "The job still ends in time with less."
        for name, keys in _SHRINKS.items():
            if (losses := _losses(request, name)) < 2:
                moves.append(Move(name, scaled(now, 0.7 if losses else 0.5, *keys), why))
    return list(filter(None, (suggestion_of(request, best, Origin.RULE, [move]) for move in moves)))


def _losses(request: SuggestionRequest, move: str) -> int:
    tries = [trial for trial in request.searched if trial.origin == move and not trial.status.inconclusive]
    return sum(
        not request.eligible(trial)
        or bool(
            (best := request.before(trial).incumbent)
            and request.score(trial) > (1 - RANKING.noise) * request.score(best)
        )
        for trial in tries
    )


def _rules_of_thumb(request: SuggestionRequest, best: Observation, now: Numbers, may_grow: bool) -> Iterator[Move]:
    """These stand in for the rules when a run's metrics could not be read."""
    space, seconds = request.plan.space, best.status.seconds or 0
    if may_grow:
        yield Move("more-cores", scaled(now, 2, EXECUTOR_CORES), "More tasks run at once.")
        yield Move("more-executors", scaled(now, 2, *EXECUTORS), "More tasks run at once.")
        memory = execution_memory_key(request.plan.baseline)
        yield Move("more-memory", scaled(now, 2, memory), "With more memory, tasks spill less.")
    slots = request.plan.application(best.settings).slots
    partitions = str(slots * min(16, math.ceil(seconds / _SECONDS_A_WAVE)))
    fitted = dict.fromkeys(PARTITIONS, partitions)
    if not any(trial.origin == "fit-partitions" for trial in request.searched):
        why = f"The job runs for {seconds:.0f} s on {slots} slots, and each task has an overhead of its own."
        yield Move("fit-partitions", space.given(fitted), why)
    why = "A batch job has no use for the default collector's short pauses."
    yield Move("throughput-collector", space.given(rules.THROUGHPUT_COLLECTOR), why)
    if request.plan.baseline.on_jvm:
        yield Move("kryo", space.given(rules.KRYO), "Kryo serialises faster than Java does.")
