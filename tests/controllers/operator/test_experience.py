"""Run metrics and models, against a real API server. Spark's runs are scripted."""

import json

import pytest

from sparktune.spark.documents import merge
from testbed import SPARKTUNE
from testbed.scripted_spark import Script
from testbed.simulation import APPLICATION
from tests.cli.test_model import HEADER, rows

pytestmark = pytest.mark.usefixtures("operator")


def event_log_of_a_spilling_job(namespace, conf=()):
    """Four executors with two cores run seven waves of tasks. Each task needs about twice the memory that it has."""
    stage = {"Stage ID": 0, "Number of Tasks": 56, "Submission Time": 1000, "Completion Time": 92_000}
    metrics = {
        "Executor Run Time": 13_000,
        "JVM GC Time": 130,
        "Peak Execution Memory": 2**30,
        "Memory Bytes Spilled": 1600 * 2**20,
        "Disk Bytes Spilled": 512 * 2**20,
        "Shuffle Read Metrics": {"Local Bytes Read": 512 * 2**20, "Total Records Read": 10**4},
    }

    def executor(number):
        added = {"Timestamp": 1, "Executor ID": str(number), "Executor Info": {"Total Cores": 2}}
        return {"Event": "SparkListenerExecutorAdded", **added}

    def task(index):
        launch = 1000 + index // 8 * 13_000
        info = {"Index": index, "Executor ID": str(index % 4), "Launch Time": launch, "Finish Time": launch + 13_000}
        return {"Event": "SparkListenerTaskEnd", "Stage ID": 0, "Task Info": info, "Task Metrics": metrics}

    events = [
        {
            "Event": "SparkListenerEnvironmentUpdate",
            "Spark Properties": {"spark.kubernetes.namespace": namespace, **dict(conf)},
        },
        *map(executor, range(4)),
        {"Event": "SparkListenerStageSubmitted", "Stage Info": stage},
        *map(task, range(56)),
        {"Event": "SparkListenerStageCompleted", "Stage Info": stage},
    ]
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)


def logging_to(folder, namespace=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "spark-1").write_text(event_log_of_a_spilling_job(namespace))
    conf = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": f"file://{folder}"}
    return {"template": merge(APPLICATION, {"sparkConf": conf}), "safeToRerun": True}


def more_memory_helps(app):
    return Script(100 if app.conf["spark.executor.memory"] == "4g" else 50)


def test_a_listed_event_log_guides_the_first_step_and_the_result_says_why(team, plane):
    workload = logging_to(plane.folder / "event-logs" / team.name)
    team.tune(more_memory_helps, workload=workload, budget={"steps": 1}, limits={"memory": "64Gi"})
    status, (baseline, step, *proof) = team.finished(), team.trials()
    assert (baseline["status"]["metrics"]["spillMib"], step["spec"]["origin"]) == (56 * 512, "diagnosis")
    assert status["MetricsKnown"]["reason"] == "EventLogRead" and not any("metrics" in t["status"] for t in proof)
    heap = {"key": "spark.executor.memory", "before": "4096m", "after": "8192m"}
    spill = "Stage 0 spilled 88 GiB from memory (28 GiB on disk), since each task had only 1.1 GiB."
    assert status["changes"] == [heap | {"reason": f"{spill} More memory would hold it."}]


def test_an_event_log_that_the_chart_does_not_list_is_left_unread(team, tmp_path):
    team.tune(more_memory_helps, workload=logging_to(tmp_path), budget={"steps": 0})
    condition = team.finished()["MetricsKnown"]
    assert condition["status"] == "False" and "eventLogs.locations" in condition["message"]
    assert "metrics" not in team.trials()[0]["status"]


@pytest.mark.parametrize(
    ("folder", "own", "reason"),
    [("shared-logs", True, "EventLogRead"), ("shared-logs", False, "NoMetrics"), ("event-logs", True, "NoMetrics")],
)
def test_only_a_namespaces_own_event_logs_are_read(team, plane, folder, own, reason):
    workload = logging_to(plane.folder / folder / "other", team.name if own else "other")
    team.tune(more_memory_helps, workload=workload, budget={"steps": 0})
    assert team.finished()["MetricsKnown"]["reason"] == reason


def test_a_model_trained_on_measured_runs_is_imported_used_and_exported(team, tmp_path):
    def model(*arguments, **options):
        return team.plane.kubectl.run(SPARKTUNE, "model", *arguments, **options).stdout

    (tmp_path / "runs.csv").write_text("\n".join([HEADER, *rows(30)]))
    assert "30 runs added" in model("import", "-", "-n", team.name, given=model("train", tmp_path / "runs.csv"))
    team.tune(lambda app: Script(100), budget={"steps": 1})
    assert team.finished()["prior"]["runs"] == 30
    exported = json.loads(model("export", "-n", team.name, "--json"))
    assert exported["runs"] == 30 + len(team.trials())
    team.apply(exported["model"] | {"metadata": {"name": "copy"}})
