"""Lays out the two plots, which the page draws as SVG."""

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


def figure(value: float) -> str:
    """Formats a number with at least three significant digits and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}" if value else "0"


class _Axis:
    """An axis starts at zero, so that a small gain looks small."""

    def __init__(self, label: str, most: float, start: float, end: float, least_step: float = 0) -> None:
        power = 10 ** math.floor(math.log10(max(most, 1e-9) / 5))
        step = max(least_step, next(each * power for each in (1, 2, 5, 10) if 5 * each * power >= most))
        count = max(1, math.ceil(most / step))
        self.label, self._start, self._scale = label, start, (end - start) / (count * step)
        self.ticks = [(self.place(step * number), _plain(step * number)) for number in range(count + 1)]

    def place(self, value: float) -> float:
        return round(self._start + value * self._scale, 1)


@dataclass(frozen=True)
class Chart:
    x_axis: _Axis
    y_axis: _Axis
    marks: list[Mark]
    line: list[tuple[float, float]] = field(default_factory=list)


def convergence(trials: list[Trial], objective: str, status: JobStatus) -> Chart | None:
    if not (timed := _timed(trials)):
        return None
    values = [(trial.status.cost if objective == "cost" else trial.status.seconds) or 0 for trial in timed]
    x_axis = _Axis("Trial", trials[-1].spec.number, _LEFT, _RIGHT, least_step=1)
    y_axis = _Axis("Cost of a run" if objective == "cost" else "Seconds", max(values), _BOTTOM, _TOP)
    chart, best = Chart(x_axis, y_axis, []), -math.inf
    for trial, value in zip(timed, values, strict=True):
        mark = _mark(trial, status, x_axis.place(trial.spec.number), y_axis.place(value))
        chart.marks.append(mark)
        # A stopped run's time is only a lower bound, and confirmation runs are not part of the search.
        if trial.spec.role != Role.CONFIRMATION and mark.kind != "other":
            best = max(best, mark.y)  # In SVG, y grows downwards.
            chart.line.append((mark.x, best))
    return chart


def time_against_cost(trials: list[Trial], status: JobStatus) -> Chart | None:
    if not (points := [(trial, trial.status.seconds or 0, trial.status.cost or 0) for trial in _timed(trials)]):
        return None
    x_axis = _Axis("Seconds", max(seconds for _, seconds, _ in points), _LEFT, _RIGHT)
    y_axis = _Axis("Cost of a run", max(cost for _, _, cost in points), _BOTTOM, _TOP)
    return Chart(x_axis, y_axis, [_mark(trial, status, x_axis.place(x), y_axis.place(y)) for trial, x, y in points])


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
    title = f"Trial {trial.spec.number}: {units.duration_text(status.seconds or 0)}, cost {figure(status.cost or 0)}"
    return Mark(x, y, kind, title)
