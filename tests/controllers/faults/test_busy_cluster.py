"""The operator among other people's objects and silent servers. benchmarks/busy_cluster.py has the full size."""

import json
import threading
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from sparktune.spark.documents import merge
from testbed import eventually
from testbed.busy_cluster import OWN_RUNS, BusyCluster, Size
from testbed.scheduler import LABELS, RESOURCES, Scheduler, policy_manifest
from testbed.scripted_spark import MERGE, Script
from testbed.servers import s3_environment, start_s3
from testbed.simulation import APPLICATION
from tests.controllers.operator.test_experience import event_log_of_a_spilling_job
from tests.controllers.operator.test_policies import HOLDING, idle, status_of

SMALL = Size(300, 60, 1, policies=2, jobs=24, tunings=3, capped_tunings=1, cap_seconds=9, steps=1, run_seconds=(1, 2))


def test_it_asks_only_for_what_is_selected_and_nothing_waits_for_what_is_silent(plane, spark, proxy, own_stack):
    cluster = BusyCluster(plane, spark, own_stack, SMALL)
    own_stack.callback(plane.kubectl, "delete", "stj,stp", "--all", "-n", cluster.namespaces[0])
    cluster.add_other_peoples_objects()
    cluster.start_operator(url=proxy.url)
    cluster.add_policies()
    idle_jobs, busy = cluster.jobs[:2], cluster.jobs[2:]
    right = [eventually(lambda job=job: cluster.injected(job), "the webhook") for job in idle_jobs]
    cluster.schedule(busy, 4)
    eventually(lambda: cluster.reactions, "a run's end")
    cluster.operator.kill()
    cluster.operator.start()
    eventually(lambda: list(map(cluster.injected, idle_jobs)) == right, "the same answers")
    eventually(lambda: len(cluster.finished_tunings()) == SMALL.tunings, "the tunings", pause=0.5)
    eventually(lambda: cluster.finished_runs() == OWN_RUNS * SMALL.jobs + len(busy), "the runs", pause=0.5)

    assert not cluster.errors and sum(each["seen"] for each in cluster.histories()) == cluster.finished_runs()
    trials = plane.kubectl.get("stt", "-n", cluster.namespaces[0])["items"]
    assert "its store gave no answer in time" in [trial["status"].get("eventLogError") for trial in trials]
    assert [trial["status"].get("cause") for trial in trials].count("BudgetSpent") == 1
    reads = [urlsplit(request.path) for request in proxy.requests if request.method == "GET"]
    queries = [parse_qs(read.query) for read in reads if read.path.endswith(("/sparkapplications", "/pods"))]
    assert queries and all("labelSelector" in query and query.keys() & {"limit", "watch"} for query in queries)
    assert not [read.path for read in reads if "other-" in read.path]


def test_a_restart_serves_stored_decisions_before_it_checks_them_again(plane, spark, proxy, own_stack):
    cluster = BusyCluster(plane, spark, own_stack, Size(0, 0, 1, policies=2, jobs=6), "restarted")
    own_stack.callback(plane.kubectl, "delete", "stp", "--all", "-n", cluster.namespaces[0])
    cluster.template = APPLICATION
    cluster.add_other_peoples_objects()
    cluster.start_operator(url=proxy.url)
    cluster.add_policies()
    *idle_jobs, failing = cluster.jobs
    right = [eventually(lambda job=job: cluster.injected(job), "the webhook") for job in cluster.jobs]
    step = failing.create()
    cluster.operator.kill()
    spark.play(step, Script(100, "FAILED", "java.lang.Error\n"))

    answering = threading.Event()
    own_stack.callback(answering.set)

    def hold_dry_runs(request):
        if "dryRun" in request.path:
            answering.wait()

    proxy.before = hold_dry_runs
    proxy.requests.clear()
    cluster.operator.start()
    eventually(lambda: list(map(cluster.injected, idle_jobs)) == right[:-1], "the same answers")
    assert cluster.injected(failing) != right[-1]
    answering.set()

    def is_checked(job):
        return any("dryRun" in each.path and job.name.encode() in each.body for each in proxy.requests)

    eventually(lambda: all(map(is_checked, idle_jobs)), "the dry runs")


def test_a_list_of_several_pages_is_read_whole(team, proxy, start_operator):
    team.apply(policy_manifest(groupBy="job"))
    for number in range(260):
        Scheduler(team.spark, team.name, APPLICATION, schedule=False, labels=LABELS | {"job": f"j{number}"}).create()
    start_operator(url=proxy.url)
    eventually(lambda: status_of(team).get("jobs") == 260, "every job")
    assert [request for request in proxy.requests if "continue=" in request.path]


def backdate(job, days):
    """Deletes the job's runs, and moves those in its history into the past."""
    job.http.delete(job.path, params={"labelSelector": f"job={job.name}"})
    path = f"{RESOURCES}/namespaces/{job.namespace}/sparktuninghistories"
    [history] = [each for each in job.http.get(path).json()["items"] if each["spec"]["job"] == job.name]
    for run, ago in zip(runs := history["spec"]["runs"], days, strict=True):
        run["status"]["launchedAt"] = (datetime.now(UTC) - timedelta(days=ago)).isoformat()
    patch = json.dumps({"spec": {"runs": runs}})
    job.http.patch(f"{path}/{history['metadata']['name']}", content=patch, headers=MERGE).raise_for_status()


def test_a_job_that_no_longer_runs_is_forgotten_and_one_that_seldom_runs_is_not(team, start_operator):
    start_operator()
    team.apply(policy_manifest(groupBy="job"))
    ages = {"quarterly": (200, 110), "suspended": (200, 199), "recent": (60, 59), "retired": (102, 101)}
    jobs = {
        name: Scheduler(team.spark, team.name, APPLICATION, name, name == "suspended", LABELS | {"job": name})
        for name in ages
    }
    for name, job in jobs.items():
        for _ in ages[name]:
            job.run(idle)
        backdate(job, ages[name])
    eventually(lambda: not jobs["retired"].history() and status_of(team)["jobs"] == 3, "it to be forgotten")
    team.apply(policy_manifest(groupBy="job", forgetAfter="720h"))
    eventually(lambda: not jobs["recent"].history(), "the shorter limit")
    assert jobs["quarterly"].history() and jobs["suspended"].history()
    assert len(team.list("configmaps", "/api/v1")) == len(jobs)
    jobs["retired"].run(idle)
    assert jobs["retired"].history()["seen"] == 1


def test_a_selector_that_is_no_label_is_refused_and_never_sent(team, proxy, start_operator):
    start_operator(url=proxy.url)
    team.apply(policy_manifest(selector={"matchLabels": {"team": "a),team in (b"}}))
    assert eventually(lambda: status_of(team), "the status")["Ready"]["reason"] == "InvalidSpec"
    assert not [request for request in proxy.requests if "team+in" in request.path or "team%20in" in request.path]


def test_a_run_that_changes_its_labels_or_a_policy_its_selector_is_still_counted_once(team, start_operator):
    start_operator()
    team.apply(policy_manifest(**HOLDING))
    job = Scheduler(team.spark, team.name, APPLICATION)
    team.spark.play(run := job.create(), Script(1, "RUNNING"))
    job.until(lambda history: history["seen"])
    wider = {"matchExpressions": [{"key": "team", "operator": "In", "values": ["data", "other"]}]}
    team.apply(policy_manifest(**HOLDING, selector=wider))
    eventually(lambda: status_of(team).get("observedGeneration") == 2, "the edit")
    team.kubectl(
        "label", "sparkapplications.sparkoperator.k8s.io", run["metadata"]["name"], "team=other", "--overwrite"
    )
    [seen] = job.finish(run, idle)["runs"]
    assert seen["status"]["outcome"] == "Succeeded"


def test_event_logs_are_read_from_a_real_s3_server(team, start_operator, own_stack, tmp_path):
    environment = s3_environment(start_s3(tmp_path, own_stack, {f"logs/{team.name}/spark-1": spilling(team.name)}))
    operator = start_operator(environment=environment, eventLogs={"locations": ["s3a://logs/{namespace}"]})
    conf = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": f"s3a://logs/{team.name}/"}
    workload = {"template": merge(APPLICATION, {"sparkConf": conf}), "safeToRerun": True}
    team.tune(lambda app: Script(100), workload=workload, budget={"steps": 0})
    assert team.finished()["MetricsKnown"]["reason"] == "EventLogRead"
    assert team.trials()[0]["status"]["metrics"]["spillMib"] == 56 * 512

    operator.kill()
    start_operator(environment=environment | {"AWS_SECRET_ACCESS_KEY": "wrong"}, eventLogs=operator.config["eventLogs"])
    team.tune(lambda app: Script(100), "refused", workload=workload, budget={"steps": 0})
    assert "PermissionError" in team.finished("refused")["MetricsKnown"]["message"]


def spilling(namespace):
    return event_log_of_a_spilling_job(namespace).encode()
