"""Holds a deadline as the input changes. The stage model sizes each run ahead, and a fuzzy controller corrects it.

Without profiles, or without a measure of the work, the controller alone sets the executors and partitions.
"""

import bisect
import math
from collections.abc import Iterator

from sparktune.analysis.scaling import seconds_at
from sparktune.analysis.stored_profile import profile_of
from sparktune.api.history import Choice, Evaluation, HistorySpec, Origin, ProductionRun, Progress, Purpose, SizeForWork
from sparktune.api.trial import Outcome
from sparktune.policy.config import CONFIG, WEEK
from sparktune.policy.forecast import expected_work, measures_work
from sparktune.policy.sizing import Sizer
from sparktune.policy.transitions import Event, Trigger
from sparktune.search.plan import Plan
from sparktune.spark import units
from sparktune.spark.catalogue import EXECUTORS, PARALLELISM, PARTITIONS, Settings
from sparktune_rl.fuzzy import Actuator, FuzzyConfig, FuzzyController, FuzzyState

_FUZZY = FuzzyConfig(gain=1, learns_direction=False)
# The table covers from a quarter of the expected work to four times as much.
_WORK_FACTORS = [2 ** (step / 10) for step in range(-20, 21)]


def classify(history: HistorySpec, plan: Plan, run: ProductionRun) -> Iterator[Trigger]:
    """Yields the events that follow from a finished run, and advances the history's fuzzy controller."""
    progress, deadline, sizes = history.progress, plan.deadline_seconds or math.inf, _ExecutorRange(plan)
    recent = [each for each in history.current_runs if each.status.outcome]
    sized_ahead = progress.expected is not None
    forget_sizes(progress)
    if run.failed and run.settings:
        why = f"Run {run.name} failed, so this is the last size that worked."
        yield sizes.resize(sizes.last_that_worked(recent, run), why)
        return
    if sizes.starved(run) and _seconds(run) > deadline:
        got = f"{run.status.executors_started} of its {sizes.of(run.settings)} executors"
        why = f"It took {units.duration_text(_seconds(run))}, and got only {got}: add nodes or quota"
        yield Trigger(Event.DEADLINE_MISSED, why)
    # A run that was stopped after the deadline counts too, since it would have taken at least that long.
    ended = [each for each in recent if each.completed or each.status.run_seconds > deadline]
    week = [each for each in ended if not sizes.starved(each)][-WEEK:]
    if run not in week:
        return
    # The next run must be ready for the slowest day of the week, because that day comes round again.
    now = sizes.of(progress.good.settings)
    seconds = max(seconds_at(_seconds(each), now / sizes.of(each.settings)) for each in week)
    failed = [each for each in recent if each.failed and each.status.outcome != Outcome.UNSCHEDULABLE]
    least = max([sizes.least, *(count + 1 for each in failed if (count := sizes.of(each.settings)) < sizes.own)])
    progress.controller = progress.controller or FuzzyState()
    alike = [each for each in recent if each.work_kind == run.work_kind and each.number <= run.number]
    if run.work and profile_of(run.status) and measures_work(alike):
        if sized_ahead and least < sizes.of(run.settings) < sizes.most:
            progress.correction = _corrected(progress.controller, progress.correction or 0, _seconds(run) / deadline)
        yield _size_ahead(history, plan, sizes, alike, min(least, sizes.most))
        now, seconds = sizes.of(run.settings), _seconds(run)
        wanted = now
    else:
        wanted = min(max(_control(progress.controller, now, seconds / deadline), least), sizes.most)
    took = f"{units.duration_text(seconds)} with {now} executors, against a deadline of {units.duration_text(deadline)}"
    if wanted != now:
        yield sizes.resize(wanted, f"The slowest of the last {len(week)} runs comes to {took}.")
    if seconds > deadline and sizes.of(run.settings) >= sizes.most:
        violation = sizes.violation(sizes.most + 1)
        why = f"With one more, {violation}" if violation else "Its number of executors is pinned, or at its max"
        yield Trigger(Event.DEADLINE_MISSED, f"It takes {took}. {why}")
    else:
        yield Trigger(Event.DEADLINE_REACHABLE)


def forget_sizes(progress: Progress) -> None:
    """The next run then gets the good settings, which are sized for the heaviest run of a week."""
    progress.expected = progress.by_work = None


def for_work(table: list[SizeForWork], work: float) -> Choice:
    row = next((row for row in table if work <= row.work), table[-1])
    return _choice(row.settings, f"The stage model sized this run for its work of {work:g}.")


def _choice(settings: Settings, why: str) -> Choice:
    return (
        Choice(purpose=Purpose.DEADLINE, settings=settings, reasons=_reasons(settings, why)) if settings else Choice()
    )


def _reasons(settings: Settings, why: str) -> dict[str, str]:
    return {key: why if key in EXECUTORS else "Partitions grow with the executors." for key in settings}


def _size_ahead(
    history: HistorySpec, plan: Plan, sizes: "_ExecutorRange", runs: list[ProductionRun], least: int
) -> Trigger:
    """Sizes the next run, and returns the size for the heaviest run of the coming week."""
    progress, deadline, run = history.progress, plan.deadline_seconds or math.inf, runs[-1]
    sizer = Sizer(plan, runs, sizes.settings, least, sizes.most)

    def executors(work: float) -> int:
        return sizer.executors(work, deadline * math.exp(-(progress.correction or 0)))

    expected, heaviest = expected_work(runs, history.seen)
    why = f"The stage model sized this run for the work that it may have, {expected:.4g}."
    progress.expected = _choice(sizes.settings(executors(expected)), why)
    if run.work_kind == "Annotation":
        most_work = {executors(expected * factor): expected * factor for factor in _WORK_FACTORS}
        progress.by_work = [SizeForWork(work=work, settings=sizes.settings(n)) for n, work in most_work.items()]
    why = f"By the stage model, this holds {units.duration_text(deadline)} for the heaviest run of the coming week."
    return sizes.resize(executors(heaviest), why)


def _corrected(state: FuzzyState, correction: float, share_of_deadline: float) -> float:
    """A late run raises the correction, and one that is far too early lowers it. It never takes the model's margin."""
    error, limit = math.log(share_of_deadline) + _FUZZY.deadband, CONFIG.max_deadline_error
    controller = FuzzyController([Actuator(scale=CONFIG.correction_gain / limit)], state, _FUZZY)
    [position] = controller.step(min(max(error, -limit), limit), [correction / limit])
    return round(position * limit, 4)


def _control(state: FuzzyState, now: int, share_of_deadline: float) -> int:
    """Returns the number of executors that the controller wants in place of `now`."""
    error = math.log(share_of_deadline) + _FUZZY.deadband + CONFIG.deadline_headroom
    limit, span = CONFIG.max_deadline_error, math.log(CONFIG.max_executors)
    controller = FuzzyController([Actuator(scale=1 / span)], state, _FUZZY)
    [position] = controller.step(min(max(error, -limit), limit), [math.log(now) / span])
    wanted = math.exp(position * span)
    # The job must stay within the dead band even if every executor that it gives back was busy.
    safe = min(now, math.ceil(now * math.exp(error - _FUZZY.deadband / 2)))
    return math.ceil(wanted - 1e-6) if wanted > now else max(round(wanted), safe)


def saved(history: HistorySpec, plan: Plan, run: ProductionRun) -> float:
    """Returns a lower bound on the saving, since no run shows how long the user's own size would take on this input.

    A larger size of the user's is assumed to scale perfectly, and a smaller one to be no slower than this run.
    """
    cost, sizes = run.status.cost or 0, _ExecutorRange(plan)
    if not run.settings or not run.completed:
        return -cost if run.settings and run.failed else 0
    share = sizes.of(run.settings) / sizes.own
    own_runs = [each.status.seconds or 0 for each in history.runs if each.status.measured and not each.settings]
    seconds = run.status.seconds or 1
    own_seconds = min(seconds, max([seconds_at(seconds, 1 / share), *own_runs[-1:]])) if share < 1 else seconds
    return cost / plan.price_ratio(run.settings) * own_seconds / seconds - cost


def _seconds(run: ProductionRun) -> float:
    return run.status.seconds or run.status.run_seconds


class _ExecutorRange:
    """Knows how many executors the user asks for, and the range in which a plan lets that number move."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.own = plan, plan.baseline.executors
        self._key = next((key for key in EXECUTORS if key in plan.space), None)
        self.least = self.most = self.own
        if self._key:
            parameter, override = plan.space.parameters[self._key], plan.spec.parameters.get(self._key)
            high = int(parameter.high) if override and override.max else CONFIG.max_executors
            room = bisect.bisect(range(self.own + 1, high + 1), False, key=lambda count: bool(self.violation(count)))
            self.least, self.most = int(parameter.low), min(high, self.own + room)

    def of(self, settings: Settings) -> int:
        return int(settings.get(self._key or "", self.own))

    def starved(self, run: ProductionRun) -> bool:
        started = run.status.executors_started
        return started is not None and started < CONFIG.starved_share * self.of(run.settings)

    def last_that_worked(self, recent: list[ProductionRun], failed: ProductionRun) -> int:
        worked = [self.of(run.settings) for run in recent if run.completed and not run.failed]
        count = self.of(failed.settings)
        if count < self.own:
            worked = [size for size in worked if size > count]
        elif failed.status.outcome == Outcome.UNSCHEDULABLE:
            worked = [size for size in worked if size < count]
        return worked[-1] if worked else self.own

    def violation(self, count: int) -> str | None:
        return self._key and self._plan.constraint_violation({self._key: str(count)})

    def resize(self, count: int, why: str) -> Trigger:
        if not (settings := self.settings(count)):
            return Trigger(Event.GOOD_REPLACED)
        good = Evaluation(settings=settings, reasons=_reasons(settings, why), origin=Origin.DEADLINE)
        return Trigger(Event.GOOD_REPLACED, evaluation=good)

    def settings(self, count: int) -> Settings:
        if count == self.own or not self._key:
            return {}
        space, conf = self._plan.space, self._plan.baseline.conf
        # Partitions never fall below the user's own number, because each task would then need more memory.
        keys = [key for key in PARTITIONS if key in space and (key != PARALLELISM or key in conf)]
        grown = {key: space.parameters[key].baseline * count / self.own for key in keys if count > self.own}
        partitions = {key: value for key, value in space.settings(grown).items() if key in grown}
        return {self._key: str(count)} | partitions
