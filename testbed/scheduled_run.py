"""Schedules a job's tasks first in, first out, and writes the events that Spark would log for that run."""

import heapq
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sparktune.spark.profile import RunProfile
from sparktune.spark.query import Query
from testbed import spark_events as events

SCAN = ("FileScanRDD", "Exchange")
REDUCE = ("ShuffledRowRDD", "AQEShuffleRead")


@dataclass(frozen=True)
class StagePlan:
    seconds: Sequence[float]
    """These are the times of its tasks."""
    parents: Sequence[int] = ()
    mib: Sequence[float] | float = 128
    """Each task reads this much, from a shuffle if the stage has parents."""
    operators: Sequence[str] = ()
    metrics: dict = field(default_factory=dict)
    """Each task has these of Spark's task metrics too."""
    pause: float = 0
    """The driver works this long before it submits the stage."""


def run_events(
    stages: Sequence[StagePlan], executors: int = 4, cores: int = 1, conf=(), name: str = "job", day: int = 0
) -> list[dict]:
    began = 86400 * day
    sizes = {"spark.executor.instances": str(executors), "spark.executor.cores": str(cores)}
    log = [
        events.event("LogStart", {"Spark Version": "4.0.1"}),
        events.environment({"spark.master": "k8s://cluster", **sizes, **dict(conf)}),
        events.event("ApplicationStart", {"App Name": name, "App ID": f"spark-{day}", "Timestamp": events.at(began)}),
        *(events.added(str(number), began, cores) for number in range(executors)),
    ]
    infos = [
        events.info(
            n, len(stage.seconds), rdds=[events.rdd(n, each) for each in _operators(stage)], parents=stage.parents
        )
        for n, stage in enumerate(stages)
    ]
    log.append(events.job_started(0, *infos))
    waiting, left = [deque(enumerate(stage.seconds)) for stage in stages], [len(stage.seconds) for stage in stages]
    slots_each = cores // int(dict(conf).get("spark.task.cpus", 1))
    free, running, submitted, now = deque(range(executors * slots_each)), [], set(), began
    while any(left):
        for n, stage in enumerate(stages):
            if n not in submitted and not any(left[parent] for parent in stage.parents):
                now += stage.pause
                submitted.add(n)
                log.append(events.submitted(infos[n], now, None if "ShuffledRDD" in stage.operators else 0))
            while free and waiting[n] and n in submitted:
                index, seconds = waiting[n].popleft()
                heapq.heappush(running, (now + seconds, n, index, free.popleft(), now))
        now, n, index, slot, start = heapq.heappop(running)
        free.append(slot)
        left[n] -= 1
        place = {"stage": n, "index": index, "executor": str(slot // slots_each)}
        log.append(events.task(start, now, metrics=_metrics(stages[n], index), **place))
        if not left[n]:
            log.append(events.completed(infos[n], now))
    return [*log, events.job_ended(0, now), events.ended(now)]


def _operators(stage: StagePlan) -> Sequence[str]:
    return stage.operators or (REDUCE if stage.parents else SCAN)


def _metrics(stage: StagePlan, index: int) -> dict:
    size = round(events.MIB * (stage.mib[index] if isinstance(stage.mib, Sequence) else stage.mib))
    read, shuffled = (0, size) if stage.parents else (size, 0)
    return {
        "Input Metrics": {"Bytes Read": read, "Records Read": read // 100},
        "Shuffle Read Metrics": {"Local Bytes Read": shuffled, "Total Records Read": shuffled // 100},
    } | stage.metrics


def profile_of(stages: Sequence[StagePlan], query: Query | None = None, **run) -> RunProfile:
    profile = events.parse_blocks([b"".join(map(events.line, run_events(stages, **run)))])
    return replace(profile, queries=(query,), uses_sql=True) if query else profile
