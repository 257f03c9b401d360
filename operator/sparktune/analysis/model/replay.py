"""Replays one run with other settings, under every hypothesis about its cluster."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from sparktune.analysis.model import contention, effects
from sparktune.analysis.model.contention import WARM_UP_SHARES, Array
from sparktune.analysis.model.scenario import Scenario
from sparktune.analysis.model.schedule import dependencies_of, mean_slots, play
from sparktune.analysis.model.stage_work import StageWork, work_of
from sparktune.analysis.observed import seconds_of
from sparktune.spark.application import Application
from sparktune.spark.profile import RunProfile

_MOST_STAGES = 200
"""The longest stages of a run stand for the rest."""


@dataclass(frozen=True)
class Outcome:
    active_seconds: Array
    """This is the time in which stages run, by warm-up, shape and knee."""
    slot_share: float
    """This share of the slots that the job asks for is held while stages run."""
    doubt: float
    """This share of the stages' time rests on how their work changes, and not just on the number of slots."""


class Replay:
    def __init__(self, profile: RunProfile, app: Application) -> None:
        self.profile, self.app = profile, app
        self.seconds, self.active_seconds = seconds_of(profile), max(profile.active_time, 1) / 1000
        self.driver_seconds = max(0, self.seconds - self.active_seconds)
        longest = heapq.nlargest(_MOST_STAGES, profile.stages, key=lambda stage: stage.metrics.task_time)
        self.stages = sorted(longest, key=lambda stage: (stage.start or 0, stage.id))
        self._groups = dependencies_of(self.stages)
        self.slots = mean_slots(profile.executors, self.stages) if profile.executors else [app.slots] * len(longest)
        # Executors that were not wanted, or were not granted, would not come if more were asked for.
        self._elastic = app.dynamic or 0 < profile.executor_totals.most < app.executors
        self._work = [[work_of(stage, share) for stage in self.stages] for share in WARM_UP_SHARES]
        self._own = [play(self._groups, work, self.slots) for work in self._work]
        self._reads_shuffle = [int(bool(stage.parents or stage.metrics.shuffle_read_bytes)) for stage in self.stages]
        self._own_slowdowns = contention.slowdowns(self._reads_shuffle, self._own[1].concurrency)
        # Time that the schedule does not explain, such as waits for locality and retries, stretches with the rest.
        self._calibration = [self.active_seconds / sum(own.time) for own in self._own]

    @property
    def work(self) -> list[StageWork]:
        return self._work[1]

    @property
    def stage_seconds(self) -> list[float]:
        """Returns each stage's part of the run. Stages that overlapped share their time."""
        return [time * self._calibration[1] for time in self._own[1].time]

    def stage_with(self, stage_id: int | None, app: Application) -> tuple[StageWork, float] | None:
        """Returns a stage's work with other settings, and the share of its time that is then left."""
        for stage, work, slots in zip(self.stages, self.work, self.slots, strict=True):
            if stage.id == stage_id:
                then = effects.changed(Scenario(self.profile, self.app, app), stage, work)
                return then, then.duration(slots) / work.duration(slots)
        return None

    def with_(self, app: Application, input_scale: float) -> Outcome:
        scenario = Scenario(self.profile, self.app, app, input_scale)
        work = [
            [effects.changed(scenario, stage, each) for stage, each in zip(self.stages, works, strict=True)]
            for works in self._work
        ]
        slots = [self._slots(app, *each) for each in zip(self.slots, self.work, work[1], strict=True)]
        schedules = [play(self._groups, each, slots) for each in work]
        times = np.array([schedule.time for schedule in schedules]) * np.array(self._calibration)[:, None]
        slowdowns = contention.slowdowns(self._reads_shuffle, schedules[1].concurrency) / self._own_slowdowns
        same_work = self._own[1] if slots == self.slots else play(self._groups, self.work, slots)
        return Outcome(
            np.tensordot(times, slowdowns, 1),
            float(times[1] @ slots / times[1].sum()) / app.slots,
            sum(map(_doubt, same_work.time, schedules[1].time, self.work, work[1]))
            / math.sqrt(sum(same_work.time) * sum(schedules[1].time)),
        )

    def _slots(self, app: Application, had: float, before: StageWork, after: StageWork) -> float:
        ratio = app.slots / self.app.slots
        if not self._elastic:
            return max(1, had * ratio)
        if self.app.dynamic and self.profile.executor_totals.most >= self.app.executors and before.tasks > had:
            had = max(had, min(after.tasks, had * ratio))
        return min(had, app.slots)


def _doubt(before: float, after: float, old: StageWork, new: StageWork) -> float:
    """A stage that is cut up very differently is in doubt even if its gains and losses are predicted to cancel."""
    return abs(after - before) + min(before, after) * min(1, abs(math.log2(new.tasks / old.tasks)) / 5)
