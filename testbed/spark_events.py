"""Writes Spark's events for tests. Times are given in seconds from the start of the run."""

import json

from sparktune.telemetry.events import EventParser, extract

MIB = 2**20
EPOCH = 1_700_000_000_000


def at(seconds):
    return EPOCH + round(1000 * seconds)


def event(kind, fields):
    return {"Event": f"SparkListener{kind}", **fields}


def sql(kind, query=7, **fields):
    return {"Event": f"org.apache.spark.sql.execution.ui.SparkListener{kind}", "executionId": query, **fields}


def line(each):
    return each if isinstance(each, bytes) else json.dumps(each, separators=(",", ":")).encode() + b"\n"


def parse_blocks(blocks):
    parser = EventParser()
    for block in blocks:
        parser.apply(extract(block))
    return parser.finish()


def parse(*events):
    """Also checks that the profile does not depend on where the log is cut into blocks."""
    lines = list(map(line, events))
    profile = parse_blocks([b"".join(lines)])
    assert parse_blocks(lines) == profile
    return profile


def environment(conf=(), command=""):
    return event(
        "EnvironmentUpdate", {"Spark Properties": dict(conf), "System Properties": {"sun.java.command": command}}
    )


def added(name="1", time=0, cores=1, profile=0):
    info = {"Total Cores": cores, "Resource Profile Id": profile}
    return event("ExecutorAdded", {"Timestamp": at(time), "Executor ID": name, "Executor Info": info})


def removed(name, time, reason="Executor killed by driver."):
    return event("ExecutorRemoved", {"Timestamp": at(time), "Executor ID": name, "Removed Reason": reason})


def ended(time, **fields):
    return event("ApplicationEnd", {"Timestamp": at(time), **fields})


def rdd(number=0, name="MapPartitionsRDD", scope=None, **fields):
    return {"RDD ID": number, "Name": name, **fields} | ({"Scope": json.dumps({"name": scope})} if scope else {})


def info(stage=0, tasks=1, attempt=0, rdds=(), parents=(), **fields):
    return {
        "Stage ID": stage,
        "Stage Attempt ID": attempt,
        "Number of Tasks": tasks,
        "RDD Info": rdds,
        "Parent IDs": parents,
        **fields,
    }


def job_started(job, *infos, properties=None):
    return event("JobStart", {"Job ID": job, "Stage Infos": infos, "Properties": properties})


def job_ended(job, time, failure=None):
    result = {"Result": "JobFailed", "Exception": {"Message": failure}} if failure else {"Result": "JobSucceeded"}
    return event("JobEnd", {"Job ID": job, "Completion Time": at(time), "Job Result": result})


def submitted(stage, time=0, query=None):
    properties = {} if query is None else {"spark.sql.execution.id": str(query)}
    start = {} if time is None else {"Submission Time": at(time)}
    return event("StageSubmitted", {"Stage Info": stage | start, "Properties": properties})


def completed(stage, time, failure=None, values=()):
    accumulables = [{"ID": number, "Name": name, "Value": str(value)} for number, name, value in values]
    fields = {"Completion Time": at(time), "Accumulables": accumulables, "Failure Reason": failure}
    return event("StageCompleted", {"Stage Info": stage | fields})


def task(start=0, end=10, *, stage=0, index=0, attempt=0, stage_attempt=0, executor="1", reason="Success", **fields):
    """It reads 128 MiB. `metrics` adds to its metrics or is None for none, and `why` adds to its reason."""
    metrics = fields.pop("metrics", {})
    usual = {"Executor Run Time": at(end) - at(start), "Input Metrics": {"Bytes Read": 128 * MIB, "Records Read": 5}}
    times = {"Launch Time": at(start), "Finish Time": at(end)}
    return event(
        "TaskEnd",
        {
            "Stage ID": stage,
            "Stage Attempt ID": stage_attempt,
            "Task End Reason": {"Reason": reason, **fields.pop("why", {})},
            "Task Info": {"Index": index, "Attempt": attempt, "Executor ID": executor, **times},
            "Task Metrics": None if metrics is None else usual | metrics,
            **fields,
        },
    )


def ran(stage, start=0, end=10, query=None, values=(), **fields):
    """These are the events of a stage of one task."""
    only = task(start, end, stage=stage["Stage ID"], **fields)
    return [submitted(stage, start, query), only, completed(stage, end, values=values)]
