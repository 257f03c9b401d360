"""Plays a run's stages in their dependency order, first in, first out, as flows of work over the task slots."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from sparktune.analysis.model.stage_work import StageWork
from sparktune.spark.profile import ExecutorCount, Stage

_TINY = 1e-6

Dependencies = list[dict[int, set[int]]]
"""Each entry is a group of stages that overlapped, by position, with the ones in the group that each waits for."""


@dataclass(frozen=True)
class Schedule:
    time: list[float]
    """This is each stage's part of the time in which stages run. Stages that overlap share that time."""
    concurrency: list[float]
    """This many tasks, of any stage, run at once while each stage does."""


def dependencies_of(stages: Sequence[Stage]) -> Dependencies:
    """`stages` are sorted by start.

    No log records what the driver waited for, so a stage waits for all that another job had finished before it began.
    """
    groups: Dependencies = []
    busy_until = 0.0
    for position, stage in enumerate(stages):
        start = stage.start or 0
        if not groups or start >= busy_until:
            groups.append({})
        groups[-1][position] = {
            earlier
            for earlier in groups[-1]
            if stages[earlier].id in (stage.parents or ())
            or ((stages[earlier].end or start) <= start and (stage.job is None or stages[earlier].job != stage.job))
        }
        busy_until = max(busy_until, stage.end or 0)
    return groups


def mean_slots(counts: Sequence[ExecutorCount], stages: Sequence[Stage]) -> list[float]:
    """Returns how many slots the run had while each stage ran."""
    times = [count.time for count in counts]
    spans = (before.slots * (after.time - before.time) for before, after in itertools.pairwise(counts))
    totals = list(itertools.accumulate(spans, initial=0.0))

    def until(time: float) -> float:
        last = bisect.bisect_right(times, time) - 1
        return totals[last] + counts[last].slots * (time - times[last]) if last >= 0 else 0

    def during(start: float, end: float) -> float:
        return max(1, (until(end) - until(start)) / (end - start))

    return [during(stage.start or 0, max(stage.end or 0, (stage.start or 0) + 1)) for stage in stages]


def play(groups: Dependencies, work: Sequence[StageWork], slots: Sequence[float]) -> Schedule:
    time = [each.duration(count) for each, count in zip(work, slots, strict=True)]
    schedule = Schedule(time, [min(each.tasks, count) for each, count in zip(work, slots, strict=True)])
    for group in groups:
        if len(group) > 1:
            _share_slots(group, work, slots, schedule)
    return schedule


@dataclass(slots=True)
class _Flow:
    """A stage takes slots until its last task is launched, holds them for a while, and ends with its slowest task."""

    width: float
    left: float
    """This is the slot time that it has yet to use, until its last task is launched."""
    hold: float
    tail: float
    slots: float = 0
    frees_at: float = math.inf
    ends_at: float = math.inf

    @classmethod
    def of(cls, work: StageWork, slots: float, duration: float) -> "_Flow":
        width, total = min(work.tasks, slots), work.slot_time(slots)
        hold = total / width if work.tasks <= slots else work.mean * (0.5 + 0.5 / slots)
        return cls(width, total, hold, duration - (total / width - hold))

    def take(self, free: float, now: float) -> float:
        """Returns when it next changes."""
        if self.ends_at == math.inf:
            self.slots = min(free, self.width)
            if self.slots < _TINY:
                return math.inf
            if (launching := self.left / self.slots - self.hold) > _TINY:
                return now + launching
            self.slots = self.left / self.hold
            self.frees_at, self.ends_at = now + self.hold, now + max(self.hold, self.tail)
        return self.frees_at if self.frees_at > now else self.ends_at


def _share_slots(
    waits_for: dict[int, set[int]], work: Sequence[StageWork], slots: Sequence[float], schedule: Schedule
) -> None:
    flows = {stage: _Flow.of(work[stage], slots[stage], schedule.time[stage]) for stage in waits_for}
    now = 0.0
    for stage in flows:
        schedule.time[stage] = schedule.concurrency[stage] = 0
    while flows:
        ready = {stage: flow for stage, flow in flows.items() if waits_for[stage].isdisjoint(flows)}
        capacity, until = max(slots[stage] for stage in ready), math.inf
        free = capacity - sum(flow.slots for flow in ready.values() if flow.ends_at < math.inf)
        for flow in ready.values():
            launching = flow.ends_at == math.inf
            until = min(until, flow.take(free, now))
            free -= flow.slots * launching
        # A stage that only waits for its slowest task has one slot.
        shares = {stage: flow.slots or flow.ends_at < math.inf for stage, flow in ready.items()}
        busy = sum(shares.values())
        for stage, flow in ready.items():
            schedule.time[stage] += (until - now) * shares[stage] / busy
            used = (until - now) * flow.slots
            schedule.concurrency[stage] += min(busy, capacity) * used / work[stage].slot_time(slots[stage])
            flow.left -= used
            flow.slots *= flow.frees_at > until
            if flow.ends_at <= until:
                del flows[stage]
        now = until
