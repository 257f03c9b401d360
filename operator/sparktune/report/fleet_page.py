"""Lays out the page of `analyze`: the fleet's waste, and each job's timeline and curve of time against cost."""

from dataclasses import dataclass
from typing import NamedTuple

from sparktune.fleet.analysis import Fleet
from sparktune.fleet.jobs import JobReport, Question
from sparktune.report import fleet_text, pages
from sparktune.report.axes import BOTTOM, LEFT, RIGHT, TOP, Axis, time_unit
from sparktune.spark.units import count_text, duration_text, figure

_DETAILED_JOBS = 200
_WIDEST_CURVE = 3  # times the present time and cost
_ROW = 22


class Bar(NamedTuple):
    stage: int
    x: float
    y: float
    width: float
    height: float
    busy_share: float
    blamed: bool
    title: str


class Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    executors: int
    kind: str
    title: str


@dataclass(frozen=True)
class Timeline:
    x_axis: Axis
    bars: list[Bar]


@dataclass(frozen=True)
class Curve:
    x_axis: Axis
    y_axis: Axis
    points: list[Point]


def render(fleet: Fleet, question: Question) -> str:
    return pages.fill(
        "fleet.html",
        fleet=fleet,
        question=question,
        words=fleet_text,
        cost=sum(job.cost for job in fleet.jobs),
        saving=sum(max(0, job.saving) for job in fleet.jobs),
        dearest=max(job.cost for job in fleet.jobs) or 1,
        details=[(job, _timeline(job), _curve(job)) for job in fleet.jobs[:_DETAILED_JOBS]],
    )


def _timeline(job: JobReport) -> Timeline:
    name, unit = time_unit(longest := max(job.seconds, *(span.end for span in job.timeline)))
    axis, blamed = Axis(name, longest / unit, LEFT, RIGHT), {each.finding.stage for each in job.findings}
    row, bars = min(_ROW, (BOTTOM - TOP) / len(job.timeline)), []
    for number, span in enumerate(job.timeline):
        left, right = axis.place(span.start / unit), axis.place(span.end / unit)
        title = (
            f"Stage {span.stage}: {duration_text(span.end - span.start)}, {count_text(span.tasks, 'task')}, "
            f"{span.busy_share:.0%} of the slots busy"
        )
        place = (left, round(TOP + number * row, 1), round(max(1.5, right - left), 1), round(0.75 * row, 1))
        bars.append(Bar(span.stage, *place, round(span.busy_share, 2), span.stage in blamed, title))
    return Timeline(axis, bars)


def _curve(job: JobReport) -> Curve:
    near = {
        count: each
        for count, each in job.curve.items()
        if count == job.advised_executors
        or (each.seconds <= _WIDEST_CURVE * job.now.seconds and each.cost <= _WIDEST_CURVE * job.now.cost)
    }
    shown = [
        (count, "result" if job.conf and count == job.advised_executors else "step", near[count]) for count in near
    ]
    shown.append((job.executors, "baseline", job.now))
    name, unit = time_unit(longest := max(each.high for *_, each in shown))
    x_axis = Axis(name, longest / unit, LEFT, RIGHT)
    y_axis = Axis("Cost of a run", max(each.cost for *_, each in shown), BOTTOM, TOP)
    points = []
    for count, kind, each in shown:
        size = count_text(count, "executor") if count else "Local mode"
        title = f"{size}: {duration_text(each.seconds)}, cost {figure(each.cost)}"
        low, x, high = (x_axis.place(seconds / unit) for seconds in each[:3])
        points.append(Point(x, y_axis.place(each.cost), low, high, count, kind, title))
    return Curve(x_axis, y_axis, points)
