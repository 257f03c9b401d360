"""Lays out the two plots, which the page draws as SVG."""

import math
from dataclasses import dataclass, field

from sparktune.api.status import JobStatus
from sparktune.api.trial import Outcome, Role, Trial
from sparktune.report.axes import BOTTOM, LEFT, RIGHT, TOP, Axis
from sparktune.spark import units
from sparktune.spark.units import figure


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    kind: str
    title: str


@dataclass(frozen=True)
class Chart:
    x_axis: Axis
    y_axis: Axis
    marks: list[Mark]
    line: list[tuple[float, float]] = field(default_factory=list)


def convergence(trials: list[Trial], objective: str, status: JobStatus) -> Chart | None:
    if not (timed := _timed(trials)):
        return None
    values = [(trial.status.cost if objective == "cost" else trial.status.seconds) or 0 for trial in timed]
    x_axis = Axis("Trial", trials[-1].spec.number, LEFT, RIGHT, least_step=1)
    y_axis = Axis("Cost of a run" if objective == "cost" else "Seconds", max(values), BOTTOM, TOP)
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
    x_axis = Axis("Seconds", max(seconds for _, seconds, _ in points), LEFT, RIGHT)
    y_axis = Axis("Cost of a run", max(cost for _, _, cost in points), BOTTOM, TOP)
    return Chart(x_axis, y_axis, [_mark(trial, status, x_axis.place(x), y_axis.place(y)) for trial, x, y in points])


def _timed(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.status.seconds and trial.status.cost]


def _mark(trial: Trial, job: JobStatus, x: float, y: float) -> Mark:
    status, result = trial.status, {change.key: change.after for change in job.changes}
    kind = "step" if trial.spec.settings else "baseline"
    if status.outcome != Outcome.SUCCEEDED or status.disturbed or status.memory_loss:
        kind = "other"
    elif result and trial.spec.settings == result:
        kind = "result"
    title = f"Trial {trial.spec.number}: {units.duration_text(status.seconds or 0)}, cost {figure(status.cost or 0)}"
    return Mark(x, y, kind, title)
