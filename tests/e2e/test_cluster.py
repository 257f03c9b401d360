"""Real tunings on the cluster in KUBECONFIG. docs/development.md says what it needs."""

import json
import statistics

import pytest
import yaml

from sparktune.spark.documents import dig, merge
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import footprint
from testbed import SPARKTUNE, eventually
from testbed.simulation import application_of
from tests.e2e.cluster import LONGEST_SECONDS, NAMESPACE, example, get, history_when, kubectl, operator_down, show

pytestmark = pytest.mark.e2e
APPLICATIONS = "sparkapplications.sparkoperator.k8s.io"
MODEL = "e2e"


def finish(name):
    """The job's status and trials, once it is Ready."""
    eventually(lambda: _ended(name), name, LONGEST_SECONDS, pause=10)
    selector = f"sparktune.dev/job={name}"
    print(kubectl("get", "-n", NAMESPACE, "stj", name, "-o", "wide"))
    print(kubectl("get", "-n", NAMESPACE, "stt", "-l", selector, "--sort-by=.spec.number", "-o", "wide"))
    print(kubectl("wait", "-n", NAMESPACE, "--for=condition=Ready", f"stj/{name}", "--timeout=5s"))
    print(result(name)["patch.yaml"])
    return get("stj", name)["status"], get("stt", "-l", selector)["items"]


def _ended(name):
    status = get("stj", name).get("status", {})
    stalled = any(each["type"] == "Stalled" and each["status"] == "True" for each in status.get("conditions", []))
    return stalled or status.get("verdict")


def result(name):
    return get("configmap", f"{name}-tuned")["data"]


def test_pagerank_gets_a_confirmed_speedup_whose_patch_runs(create, values):
    [job] = example("pagerank.yaml")
    create(job)
    [baseline] = eventually(
        lambda: get("sparkapplications.sparkoperator.k8s.io", "-l", "sparktune.dev/job=pagerank")["items"], "a run"
    )
    status, trials = finish("pagerank")
    assert status["verdict"] == "Improved"
    assert not values["prometheus"]["url"] or all(trial["spec"]["load"] for trial in trials)

    untuned = json.dumps(
        {key: baseline[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "patched"}}
    )
    patch = ["patch", "--local", "-f", "-", "--type=merge", "-o", "json", "-p", result("pagerank")["patch.yaml"]]
    patched = json.loads(kubectl(*patch, given=untuned))
    patched["spec"]["sparkConf"]["spark.logConf"] = "true"
    create(patched)
    completed = "--for=jsonpath={.status.applicationState.state}=COMPLETED"
    kubectl("wait", "-n", NAMESPACE, completed, "sparkapplications.sparkoperator.k8s.io/patched", "--timeout=10m")
    log = kubectl("logs", "-n", NAMESPACE, "patched-driver").splitlines()
    winning = [f"{key}={value}" for key, value in status["best"]["settings"].items()]
    print("The patched baseline ran with", winning, [line for line in log if "SPARKTUNE_RESULT" in line])
    for setting in winning:
        key, _, value = setting.partition("=")
        assert any(line.startswith(f"{key}=") and line.endswith(value) for line in log), setting


def test_a_built_in_workload_is_diagnosed_at_size_small(create):
    [job] = example("pagerank.yaml")
    requests = {role: {"coreRequest": "200m"} for role in ("driver", "executor")}
    workload = {"hibench": {"name": "terasort", "size": "small", "application": requests}}
    spec = {"workload": workload, "limits": {"cores": "600m", "memory": "12Gi"}}
    create(job | {"metadata": {"name": "terasort"}, "spec": spec})
    status, trials = finish("terasort")
    print(yaml.safe_dump({key: status.get(key) for key in ("verdict", "gain", "changes", "remarks")}))
    assert status["verdict"] in ("Improved", "NoImprovement")
    assert "gaussian-process" not in [trial["spec"]["origin"] for trial in trials]
    assert len({trial["status"]["checksum"] for trial in trials if trial["status"]["outcome"] == "Succeeded"}) == 1


def test_training_leaves_a_model_that_the_next_job_starts_from(create):
    [job] = example("pagerank.yaml")
    create({"apiVersion": job["apiVersion"], "kind": "SparkTuningModel", "metadata": {"name": MODEL}, "spec": {}})
    paper = job["spec"] | {"strategy": "deepcat", "model": MODEL, "budget": {"steps": 1}}
    create(job | {"metadata": {"name": "trained"}, "spec": paper | {"training": {"trials": 5}}})
    assert finish("trained")[0]["prior"] == {"runs": 0, "weights": False}
    print(kubectl("get", "-n", NAMESPACE, "sparktuningmodels"))
    runs = get("sparktuningmodel", MODEL)["spec"]["runs"]
    create(job | {"metadata": {"name": "warm"}, "spec": paper | {"seed": 1}})
    status, trials = finish("warm")
    print("prior:", status["prior"])
    assert status["prior"] == {"runs": runs, "weights": False}, "an agent that trained on a twin stores no weights"
    assert "td3" in [trial["spec"]["origin"] for trial in trials]


def own_job(values, path):
    code, application, job = example(f"own-job/{path}")
    application["spec"]["template"] |= {key: values["hibench"][key] for key in ("image", "sparkVersion")}
    application["spec"]["template"]["driver"]["serviceAccount"] = values["hibench"]["serviceAccount"]
    return code, application, job


def create_own_job(create, values, path):
    for manifest in own_job(values, path):
        create(manifest)
    return manifest["metadata"]["name"]


def test_an_oversized_job_comes_out_cheaper_within_its_deadline(create, values):
    name = create_own_job(create, values, "oversized.yaml")
    status, trials = finish(name)
    assert status["verdict"] == "Improved" and status["gain"]["percent"] >= 30
    print(yaml.safe_dump(status["changes"]))
    assert "diagnosis" in [trial["spec"]["origin"] for trial in trials]
    print(kubectl.run(SPARKTUNE, "apply", name, "-n", NAMESPACE, "--yes").stdout)
    assert get("scheduledsparkapplication", name)["metadata"]["generation"] > 1


def test_a_job_that_dies_of_memory_is_rescued(create, values):
    status, trials = finish(create_own_job(create, values, "out-of-memory.yaml"))
    assert status["verdict"] == "Rescued"
    assert {trial["status"]["outcome"] for trial in trials if not trial["spec"]["settings"]} == {"OutOfMemory"}


HANGS = """
import time
from pyspark import SparkContext
SparkContext().parallelize([1], 1).foreach(lambda _: time.sleep(86400))
"""


def create_hanging_job(create, values, budget):
    code, schedule, job = own_job(values, "out-of-memory.yaml")
    for manifest in (code | {"data": {"job.py": HANGS}}, schedule, merge(job, {"spec": {"budget": budget}})):
        create(manifest)
    return job["metadata"]["name"]


def stalled_for(name):
    eventually(lambda: _ended(name), name, LONGEST_SECONDS, pause=5)
    print(kubectl("get", "-n", NAMESPACE, "stj", name, "-o", "wide"))
    return next(each["reason"] for each in get("stj", name)["status"]["conditions"] if each["type"] == "Stalled")


def test_a_baseline_that_hangs_is_stopped_with_the_cause(create, values):
    assert stalled_for(create_hanging_job(create, values, {"progressTimeout": "20s"})) == "NoProgress"


def test_kubernetes_holds_the_budget_while_the_operator_is_down(create, values):
    name = create_hanging_job(create, values, {"time": "60s"})

    def running(role):
        pods = get("pods", "-l", f"sparktune.dev/job={name},spark-role={role}")["items"]
        return [pod for pod in pods if pod["status"]["phase"] == "Running"]

    eventually(lambda: running("executor"), "an executor", LONGEST_SECONDS, pause=2)
    with operator_down():
        assert running("driver")
        eventually(lambda: not running("driver") and not running("executor"), "the deadline", 300, pause=2)
    assert stalled_for(name) == "BudgetSpent"


def test_a_schedule_gets_cheaper_over_its_own_runs_which_start_without_the_operator(create, values):
    (code, schedule, _), [policy] = own_job(values, "oversized.yaml"), example("recurring/policy.yaml")
    schedule["metadata"]["labels"] = policy["spec"]["selector"]["matchLabels"]
    schedule["spec"] |= {"schedule": "@every 5s", "suspend": False}
    for manifest in (code, policy, schedule):
        create(manifest)
    history = history_when(lambda history: history["progress"]["good"]["settings"])
    show(history)
    good = history["progress"]["good"]["settings"]
    own, tuned = (
        statistics.median(
            run["status"]["cost"] for run in history["runs"] if run["settings"] == each and "cost" in run["status"]
        )
        for each in ({}, good)
    )
    assert tuned < 0.9 * own

    def runs():
        return {run["metadata"]["name"]: run for run in get(APPLICATIONS, "-l", "team=data")["items"]}

    def completed_since(before):
        new = (run for name, run in runs().items() if name not in before)
        return next((run for run in new if dig(run, "status", "applicationState", "state") == "COMPLETED"), None)

    with operator_down():
        before = runs()
        unattended = eventually(lambda: completed_since(before), "a run", LONGEST_SECONDS, pause=2)
    print("With the operator down:", unattended["metadata"]["name"], unattended["spec"]["executor"])
    assert not dig(unattended, "metadata", "annotations", "sparktune.dev/changes")
    after = history_when(lambda later: any(run["name"] == unattended["metadata"]["name"] for run in later["runs"]))
    assert after["progress"]["good"]["settings"]


SHORT_TASKS = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.getOrCreate()
spark.range(0, 150_000_000, 1, 100).selectExpr("max(hash(concat('order ', id)))").collect()
"""


def with_event_logs(values, spec):
    """Has the job write its event log to the volume that the operator reads, if the chart's values give one."""
    logs = values["eventLogs"]
    if not logs["volume"] or (location := f"file://{logs['mountPath']}") not in logs["locations"]:
        return spec
    mounts = [*spec["driver"]["volumeMounts"], {"name": "event-logs", "mountPath": logs["mountPath"]}]
    conf = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": location}
    volumes = [*spec["volumes"], {"name": "event-logs"} | logs["volume"]]
    return merge(spec, {"sparkConf": conf, "volumes": volumes, "driver": {"volumeMounts": mounts}})


def test_an_oversized_schedule_loses_half_its_memory_with_no_failed_run(create, values):
    """Its tasks are short and make garbage, so that some run just after a collection and show what the heap holds."""
    (code, schedule, _), [policy] = own_job(values, "oversized.yaml"), example("recurring/policy.yaml")
    sizes = {
        "driver": {"cores": 1, "memory": "1g"},
        "executor": {"instances": 1, "memory": "12g", "memoryOverhead": "1g"},
    }
    template = with_event_logs(values, merge(schedule["spec"]["template"], sizes))
    schedule["metadata"]["labels"] = policy["spec"]["selector"]["matchLabels"]
    schedule["spec"] |= {"schedule": "@every 5s", "suspend": False, "template": template}
    for manifest in (code | {"data": {"job.py": SHORT_TASKS}}, policy, schedule):
        create(manifest)

    def pod_mib(settings):
        app = with_settings(application_of(template), settings)
        return footprint(app).total.memory_mib

    def halved(history):
        return pod_mib(history["progress"]["good"]["settings"]) <= pod_mib({}) / 2

    history = history_when(lambda history: halved(history) or history["finished"] >= 11)
    show(history)
    print("The measured need:", history["progress"]["need"])
    ended = [run["status"] for run in history["runs"] if "outcome" in run["status"]]
    assert halved(history) and all(run["outcome"] == "Succeeded" and "memoryLoss" not in run for run in ended)


WAITS = """
import sys, time
from pyspark import SparkContext
tasks = int(sys.argv[1])
SparkContext().parallelize(range(tasks), tasks).foreach(lambda _: time.sleep(3))
"""


def test_a_deadline_takes_executors_as_the_input_grows(create, values):
    """Its tasks wait, as for a remote store, so that executors help even on a node with few cores."""
    (code, schedule, _), [policy] = own_job(values, "oversized.yaml"), example("recurring/policy.yaml")
    policy["spec"] |= {"groupBy": "job", "objective": {"deadline": "55s"}, "limits": {"cores": 1, "memory": "8Gi"}}
    small = {"cores": 1, "coreRequest": "200m", "memory": "600m"}
    spec = merge(schedule["spec"]["template"], {"driver": small, "executor": small | {"instances": 2}})
    create(code | {"data": {"job.py": WAITS}})
    create(policy)
    labels, inputs = policy["spec"]["selector"]["matchLabels"] | {"job": "waits"}, [2, 6, 10, 13, 16, 20, 24]
    for number, tasks in enumerate(inputs):
        metadata = {"name": f"waits-{number}", "labels": labels}
        create(
            schedule | {"kind": "SparkApplication", "metadata": metadata, "spec": spec | {"arguments": [str(tasks)]}}
        )
        history = history_when(
            lambda history, number=number: history["job"] == "waits" and history["finished"] > number
        )
    show(history)
    executors = [int(run["settings"].get("spark.executor.instances", 2)) for run in history["runs"]]
    assert min(executors) == 1 and executors[-1] > 1 and history["runs"][-1]["status"]["seconds"] < 3 * inputs[-1]
