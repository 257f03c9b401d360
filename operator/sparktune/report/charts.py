"""Where the marks of the two plots go. The page draws them as SVG."""

import itertools
import math
from dataclasses import dataclass, field

from sparktune.api.status import JobStatus
from sparktune.api.trial import Outcome, Role, Trial
from sparktune.spark import units

_LEFT, _RIGHT, _TOP, _BOTTOM = 68, 440, 12, 232


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    kind: str
    title: str


@dataclass
class Chart:
    across: str
    up: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    marks: list[Mark]
    line: list[tuple[float, float]] = field(default_factory=list)


def figure(value: float) -> str:
    """Three digits, and never an exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}" if value else "0"


class _Axis:
    """From zero, so that a small gain looks small."""

    def __init__(self, most: float, start: float, end: float, least_step: float = 0) -> None:
        power = 10 ** math.floor(math.log10(max(most, 1e-9) / 5))
        step = max(least_step, next(each * power for each in (1, 2, 5, 10) if 5 * each * power >= most))
        count = max(1, math.ceil(most / step))
        self._start, self._scale = start, (end - start) / (count * step)
        self.ticks = [(self.place(step * number), _plain(step * number)) for number in range(count + 1)]

    def place(self, value: float) -> float:
        return round(self._start + value * self._scale, 1)


def convergence(trials: list[Trial], objective: str, status: JobStatus) -> Chart | None:
    if not (timed := _timed(trials)):
        return None
    values = {t.name: (t.status.cost if objective == "cost" else t.status.seconds) or 0 for t in timed}
    across = _Axis(trials[-1].spec.number, _LEFT, _RIGHT, least_step=1)
    up = _Axis(max(values.values()), _BOTTOM, _TOP)
    marks = [_mark(trial, status, across.place(trial.spec.number), up.place(values[trial.name])) for trial in timed]
    # A stopped run's time is only a lower bound, and the proof's runs are no part of the search.
    searched = [
        mark
        for trial, mark in zip(timed, marks, strict=True)
        if trial.spec.role != Role.CONFIRMATION and mark.kind != "other"
    ]
    line = list(
        zip([mark.x for mark in searched], itertools.accumulate((mark.y for mark in searched), max), strict=True)
    )
    return Chart("Trial", "Cost of a run" if objective == "cost" else "Seconds", across.ticks, up.ticks, marks, line)


def time_against_cost(trials: list[Trial], status: JobStatus) -> Chart | None:
    if not (timed := _timed(trials)):
        return None
    points = [(trial.status.seconds or 0, trial.status.cost or 0) for trial in timed]
    across = _Axis(max(seconds for seconds, _ in points), _LEFT, _RIGHT)
    up = _Axis(max(cost for _, cost in points), _BOTTOM, _TOP)
    marks = [_mark(trial, status, across.place(x), up.place(y)) for trial, (x, y) in zip(timed, points, strict=True)]
    return Chart("Seconds", "Cost of a run", across.ticks, up.ticks, marks)


def _timed(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.status.seconds and trial.status.cost]


def _plain(value: float) -> str:
    return f"{value:,.9f}".rstrip("0").rstrip(".")


def _mark(trial: Trial, job: JobStatus, x: float, y: float) -> Mark:
    status, result = trial.status, {change.key: change.after for change in job.changes}
    kind = "step" if trial.spec.settings else "baseline"
    if status.outcome != Outcome.SUCCEEDED or status.disturbed or status.memory_loss:
        kind = "other"
    elif result and trial.spec.settings == result:
        kind = "result"
    return Mark(
        x,
        y,
        kind,
        f"Trial {trial.spec.number}: {units.duration_text(status.seconds or 0)}, cost {figure(status.cost or 0)}",
    )
