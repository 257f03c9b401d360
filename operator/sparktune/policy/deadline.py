"""Holds a deadline as the input changes: between runs, the fuzzy controller moves executors and partitions."""

import bisect
import math

from sparktune.api.history import Finding, HistorySpec, ProductionRun
from sparktune.api.trial import Outcome
from sparktune.search.plan import Plan
from sparktune.spark import units
from sparktune.spark.catalogue import EXECUTORS, PARALLELISM, PARTITIONS, Settings
from sparktune_rl.fuzzy import Actuator, FuzzyConfig, FuzzyController, FuzzyState

_CONFIG = FuzzyConfig(gain=1, learns_direction=False)
_WEEK = 7
_HEADROOM = 0.05
"""Between the top of the controller's resting band and the deadline."""
_MOST_EXECUTORS = 100_000
_LARGEST_ERROR = math.log(2)
_STARVED_SHARE = 0.75
"""A run that got a smaller share of its executors would not be helped by asking for more."""


def hold(history: HistorySpec, plan: Plan, run: ProductionRun) -> None:
    """Sets the good settings after `run`, which has just finished."""
    progress, deadline = history.progress, plan.deadline_seconds or math.inf
    recent = [each for each in history.runs if each.fingerprint == progress.fingerprint and each.status.outcome]
    sizes = _Sizes(plan)
    now = sizes.of(progress.good.settings)
    if run.failed and run.settings:
        worked = [sizes.of(each.settings) for each in recent if each.completed and not each.failed]
        failed = sizes.of(run.settings)
        if failed < sizes.own:
            worked = [size for size in worked if size > failed]
        elif run.status.outcome == Outcome.UNSCHEDULABLE:
            worked = [size for size in worked if size < failed]
        count = worked[-1] if worked else sizes.own
        progress.good = sizes.finding(count, f"Run {run.name} failed, so this is the last size that worked.")
        return
    if sizes.starved(run) and _seconds(run) > deadline:
        got = f"{run.status.executors_started} of its {sizes.of(run.settings)} executors"
        progress.late = f"It took {units.duration_text(_seconds(run))}, and got only {got}: add nodes or quota"
    # A run that was given up on took at least that long.
    ended = [each for each in recent if each.completed or each.status.run_seconds > deadline]
    week = [each for each in ended if not sizes.starved(each)][-_WEEK:]
    if run not in week:
        return
    # The slowest of a week stands for the next run, since a heavy weekday comes round again.
    seconds = max(_seconds(each) * sizes.of(each.settings) / now for each in week)
    error = math.log(seconds / deadline) + _CONFIG.deadband + _HEADROOM
    starved = [
        sizes.of(each.settings) for each in recent if each.failed and each.status.outcome != Outcome.UNSCHEDULABLE
    ]
    least = max([sizes.least, *(count + 1 for count in starved if count < sizes.own)])
    span = math.log(_MOST_EXECUTORS)
    progress.controller = progress.controller or FuzzyState()
    controller = FuzzyController([Actuator(scale=1 / span)], progress.controller, _CONFIG)
    [position] = controller.step(min(max(error, -_LARGEST_ERROR), _LARGEST_ERROR), [math.log(now) / span])
    wanted = math.exp(position * span)
    # Even if every executor that it gives back was busy, the job stays within the band.
    safe = min(now, math.ceil(now * math.exp(error - _CONFIG.deadband / 2)))
    count = math.ceil(wanted - 1e-6) if wanted > now else max(round(wanted), safe)
    count = min(max(count, least), sizes.most)
    took = f"{units.duration_text(seconds)} with {now} executors, against a deadline of {units.duration_text(deadline)}"
    if count != now:
        progress.good = sizes.finding(count, f"The slowest of the last {len(week)} runs comes to {took}.")
    at_most = sizes.of(run.settings) >= sizes.most
    progress.late = f"It takes {took}. {sizes.why_no_more}" if at_most and seconds > deadline else None


def saved(history: HistorySpec, plan: Plan, run: ProductionRun) -> float:
    """A low estimate where capacity was given back, and a high one of the extra cost where it was added.

    Nothing tells how long the user's own size would have taken on this input. It is taken to have been as fast as it
    could be with more executors, and no slower with fewer.
    """
    cost, sizes = run.status.cost or 0, _Sizes(plan)
    if not run.settings or not run.completed:
        return -cost if run.settings and run.failed else 0
    share = sizes.of(run.settings) / sizes.own
    own_runs = [each.status.seconds or 0 for each in history.runs if each.timed and not each.settings]
    seconds = run.status.seconds or 1
    own_seconds = min(seconds, max([seconds * share, *own_runs[-1:]])) if share < 1 else seconds
    return cost / plan.price_ratio(run.settings) * own_seconds / seconds - cost


def _seconds(run: ProductionRun) -> float:
    return run.status.seconds or run.status.run_seconds


class _Sizes:
    def __init__(self, plan: Plan) -> None:
        self._plan, self.own = plan, plan.baseline.executors
        self._key = next((key for key in EXECUTORS if key in plan.space), None)
        self.least = self.most = self.own
        if self._key:
            parameter, override = plan.space.parameters[self._key], plan.spec.parameters.get(self._key)
            high = int(parameter.high) if override and override.max else _MOST_EXECUTORS
            refused = bisect.bisect(range(self.own + 1, high + 1), False, key=self._refused)
            self.least, self.most = int(parameter.low), min(high, self.own + refused)

    def of(self, settings: Settings) -> int:
        return int(settings.get(self._key or "", self.own))

    def starved(self, run: ProductionRun) -> bool:
        started = run.status.executors_started
        return started is not None and started < _STARVED_SHARE * self.of(run.settings)

    @property
    def why_no_more(self) -> str:
        constraint_violation = self._key and self._plan.constraint_violation({self._key: str(self.most + 1)})
        return (
            f"With one more, {constraint_violation}"
            if constraint_violation
            else "Its number of executors is pinned, or at its max"
        )

    def finding(self, count: int, why: str) -> Finding:
        if count == self.own or not self._key:
            return Finding()
        space, conf = self._plan.space, self._plan.baseline.conf
        # Never fewer than the user's own: each task would then need more memory.
        keys = [key for key in PARTITIONS if key in space and (key != PARALLELISM or key in conf)]
        grown = {key: space.parameters[key].baseline * count / self.own for key in keys if count > self.own}
        partitions = {key: value for key, value in space.settings(grown).items() if key in grown}
        reasons = {self._key: why} | dict.fromkeys(partitions, "Partitions grow with the executors.")
        return Finding(settings={self._key: str(count)} | partitions, reasons=reasons, origin="deadline")

    def _refused(self, count: int) -> bool:
        return self._plan.constraint_violation({self._key or "": str(count)}) is not None
