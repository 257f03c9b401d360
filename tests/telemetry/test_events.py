"""The profile that the parser builds, and its bounds."""

import json
import random

import pytest

from sparktune.analysis.metrics import summarise
from sparktune.spark.profile import QUANTILE_LEVELS, ExecutorCount, Join, Stage, TaskMetrics
from sparktune.telemetry.builder import ProfileBuilder
from sparktune.telemetry.events import EventParser
from sparktune.telemetry.histogram import Histogram
from sparktune.telemetry.limits import LIMITS
from tests.telemetry.test_event_log import event, task


def parse(*lines):
    parser = EventParser(lambda _environment: None)
    for line in lines:
        parser.feed(line.encode())
    return parser.finish()


def info(stage, rdd, parents=()):
    rdds = [{"RDD ID": rdd, "Storage Level": {"Use Memory": False, "Use Disk": False}}]
    return {"Stage ID": stage, "Stage Attempt ID": 0, "RDD Info": rdds, "Parent IDs": parents}


def job(*stages, skipped=()):
    lines = [event("JobStart", {"Stage Infos": [*skipped, *stages]})]
    for stage in stages:
        lines.append(event("StageSubmitted", {"Stage Info": stage}))
        lines.append(task().replace('"Stage ID":0', f'"Stage ID":{stage["Stage ID"]}'))
    return lines


def plan(kind, operator, query=7):
    join = {"nodeName": operator, "simpleString": f"{operator} [Cross#1], [b#2], Inner", "children": []}
    text = json.dumps({"nodeName": "SortMergeJoin"}, separators=(",", ":"))
    return event(kind, {"executionId": query, "physicalPlanDescription": text, "sparkPlanInfo": {"children": [join]}})


def test_a_skipped_parent_is_replaced_by_the_stage_that_wrote_its_shuffle():
    join = job(info(4, rdd=9, parents=[1, 2, 3]), info(5, rdd=11, parents=[4]), skipped=[info(1, 0), info(2, 5)])
    assert {stage.id: stage.parents for stage in parse(*job(info(0, rdd=0)), *join).stages} == {0: (), 4: (0,), 5: (4,)}


def test_a_parent_that_ran_is_kept_when_a_later_stage_has_the_same_rdd():
    profile = parse(*job(info(0, rdd=3), info(1, rdd=3), info(2, rdd=4, parents=[0, 1])))
    assert profile.stages[2].parents == (0, 1)


def test_joins_come_from_the_last_plan_and_are_unknown_if_it_is_cut_short():
    start, update = plan("SQLExecutionStart", "SortMergeJoin"), plan("SQLAdaptiveExecutionUpdate", "BroadcastHashJoin")
    assert parse(task(), start).joins == {7: (Join("SortMergeJoin", "Inner"),)}
    assert parse(task(), start, update).joins == {7: (Join("BroadcastHashJoin", "Inner"),)}
    assert parse(task(), start, update[:-1]).joins == {}


def test_executors_are_counted_over_time():
    def added(time, name):
        return event("ExecutorAdded", {"Timestamp": time, "Executor ID": name, "Executor Info": {"Total Cores": 4}})

    removed = event("ExecutorRemoved", {"Timestamp": 30, "Executor ID": "a"})
    assert parse(added(10, "a"), added(20, "b"), removed, removed, task()).executors == (
        ExecutorCount(10, 1, 4),
        ExecutorCount(20, 2, 8),
        ExecutorCount(30, 1, 4),
    )


def test_a_log_with_more_stages_and_queries_than_the_limits_has_exact_totals():
    count = LIMITS.log_recent_stages + 50
    lines = [line for stage in range(count) for line in job(info(stage, stage, [stage - 1]))]
    profile = parse(*lines, *(plan("SQLExecutionStart", "SortMergeJoin", query) for query in range(count)))
    assert (len(profile.stages), len(profile.joins)) == (LIMITS.profile_stages, LIMITS.queries)
    assert (profile.total.stages, profile.total.metrics.task_time) == (count, count * 30_000)
    assert profile.stages[-1].parents == (count - 2,)


def test_a_long_run_keeps_its_largest_stages_and_the_whole_span_of_its_executors():
    builder, count = ProfileBuilder(), 20_000
    for number in range(1, count + 1):
        builder.add_stage(Stage(number, metrics=TaskMetrics(tasks=2, task_time=count + 1 - number)))
        builder.advance(1000 * number, executors=1, slots=2)
    profile = builder.build("EventLog")
    assert [stage.id for stage in profile.stages] == list(range(1, LIMITS.profile_stages + 1))
    assert (summarise(profile).stages, summarise(profile).tasks) == (count, 2 * count)
    assert LIMITS.executor_counts / 2 <= len(profile.executors) <= LIMITS.executor_counts
    assert profile.executors[0].executors < count / 100 and profile.executors[-1] == (1000 * count, count, 2 * count)


@pytest.mark.parametrize("count", [1, 2, 7, 50_000])
def test_quantiles_are_within_their_stated_error(count):
    draw, histogram = random.Random(0), Histogram()
    values = [draw.lognormvariate(9, 1.5) for _ in range(count)]
    for value in values:
        histogram.add(value)
    exact = [sorted(values)[min(int(level * count), count - 1)] for level in QUANTILE_LEVELS]
    assert list(histogram.quantiles()) == pytest.approx(exact, rel=LIMITS.quantile_error)
    assert (histogram.quantiles().min, histogram.quantiles().max) == (min(values), max(values))
