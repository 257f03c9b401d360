"""The shortcuts through a log read it as the general way does."""

import json
from pathlib import Path

import msgspec
import pytest

from sparktune.spark.profile import RunProfile
from sparktune.telemetry.events import EventParser, extract
from sparktune.telemetry.log_reader import LogReader
from sparktune.telemetry.scan import find_logs
from tests.telemetry.log_files import line

EXAMPLES = find_logs([str(Path(__file__).parents[2] / "examples" / "event-logs")])[0]
PEAK = {"ID": 1, "Name": "internal.metrics.peakExecutionMemory", "Update": 7}
METRICS = {"Executor Run Time": 5, "Peak Execution Memory": 3}


def task_end(accumulables=(PEAK,), metrics=METRICS, after=None, **fields):
    info = {"Index": 2, "Launch Time": 10, "Finish Time": 20, "Accumulables": accumulables} | (after or {})
    rest = {"Task Info": info, "Task Executor Metrics": {"JVMHeapMemory": 9}, "Task Metrics": metrics}
    return line("TaskEnd", {"Stage ID": 1, **fields, **rest})


def resaved(block):
    """Another order of keys, and spaces, leave no shortcut."""
    return b"\r\n".join(json.dumps(dict(reversed(json.loads(each).items()))).encode() for each in block.splitlines())


def plan(kind, partitions):
    node = {"nodeName": "Coalesce", "simpleString": f"Coalesce {partitions}"}
    event = {"Event": f"org.apache.spark.sql.execution.ui.SparkListenerSQL{kind}", "executionId": 1}
    return json.dumps(event | {"sparkPlanInfo": node}).encode() + b"\n"


START, UPDATE = "ExecutionStart", "AdaptiveExecutionUpdate"
BLOCKS = {
    "a usual task": task_end(),
    "no accumulables": task_end([]),
    "the peak only among the accumulables": task_end(metrics={"Executor Run Time": 5}),
    "a list as a value": task_end([{"ID": 1, "Update": [{"Block ID": "rdd_1"}]}]),
    "a name like the list's end": task_end([{"Name": ']},"Task Executor Metrics":{"JVMHeapMemory":1}}'}]),
    "a reason like the list's start": task_end(**{"Task End Reason": {"Reason": ',"Accumulables":['}}),
    "fields after the accumulables": task_end(after={"Executor ID": "4", "Other": []}),
    "an impossible figure": task_end(metrics=METRICS | {"Result Size": -1}),
    "new plans": plan(START, 1) + plan(UPDATE, 2) + plan(UPDATE, 3),
    "a start after a new plan": plan(UPDATE, 2) + plan(START, 1),
}


@pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)
def test_the_spelling_of_a_line_changes_nothing(block):
    assert extract(block) == extract(resaved(block))


@pytest.mark.parametrize("behind", [b"", task_end(), line("JobEnd", {"Job ID": 1})])
def test_a_task_that_is_cut_anywhere_is_damaged(behind):
    whole = task_end()
    for length in range(whole.index(b"Stage ID"), len(whole) - 1):
        batch = extract(whole[:length] + behind)
        assert (batch.damaged, batch.records) == (1, [])


def test_only_the_last_plan_of_a_query_must_be_whole():
    cut = plan(UPDATE, 2)[:-9] + b"\n"
    assert extract(plan(START, 1) + cut + plan(UPDATE, 3)).records[0].plan.fixed_partitions == {3}
    assert extract(plan(START, 1) + plan(UPDATE, 3) + cut).records[0].plan is None


@pytest.mark.parametrize("log", EXAMPLES, ids=lambda log: log.key.name)
def test_a_real_log_reads_the_same_when_resaved_and_its_profile_survives_json(log):
    reader, parser = LogReader(log), EventParser()
    parser.apply(extract(resaved(b"".join(block for part in log.parts for block in reader.blocks(part)))))
    profile = LogReader(log).profile(EventParser())
    assert parser.finish() == profile
    assert msgspec.json.decode(msgspec.json.encode(profile), type=RunProfile) == profile
