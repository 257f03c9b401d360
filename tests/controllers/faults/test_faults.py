"""Whatever goes wrong around it, no trial is lost or launched twice. The API server is real, and Spark is scripted."""

import json
import os
import random
import re
import signal
import sys
import time

import pytest

from testbed import ROOT, eventually, free_port
from testbed.namespace import Namespace, job_manifest
from testbed.scripted_spark import Script
from testbed.servers import KUBEFLOW_CRDS, serve
from testbed.simulation import APPLICATION, application_of

# A random trial in place of a step, so that no learner has to start.
SHORT = {"training": {"trials": 1}, "budget": {"steps": 0}}
LAUNCHES = 4
SEEDS = range(int(os.environ.get("FAULT_SEEDS", "1")))


def any_change_helps(app):
    return Script(100 if app.conf.items() <= application_of(APPLICATION).conf.items() | added(app) else 50)


def added(app):
    """The operator adds these to the baseline too, to wait for executors and to collect metrics."""
    ours = ("spark.scheduler.", "spark.eventLog.", "spark.executor.metrics.", "spark.executor.processTreeMetrics.")
    return {item for item in app.conf.items() if item[0].startswith(ours)}


def held_at(number, launched):
    """Its script leaves that launch for the test to play."""
    return lambda app: Script(state=None) if len(launched()) == number else any_change_helps(app)


def start_held(team, number=2, **spec):
    launched = team.tune(held_at(number, lambda: launched), **SHORT | spec)
    eventually(lambda: len(launched) > number and team.status().get("trials") == number + 1, "the held trial")
    return launched


def release(team, app):
    team.spark.play(app, any_change_helps(application_of(app["spec"])))


def check_whole(team, launched, name="nightly"):
    status, trials = team.finished(name), team.trials()
    assert status["verdict"] == "Improved" and team.config_map(f"{name}-tuned")["data"]
    assert [trial["spec"]["number"] for trial in trials] == list(range(LAUNCHES))
    assert [app["metadata"]["name"] for app in launched] == [trial["metadata"]["name"] for trial in trials]
    assert {trial["status"]["outcome"] for trial in trials} == {"Succeeded"}
    assert status["trials"] == LAUNCHES <= status["maxLaunches"]
    assert status["spent"]["coreHours"] == pytest.approx(sum(t["status"]["coreHours"] for t in trials), abs=1e-4)
    assert team.list("sparktuningmodels")[0]["spec"]["runs"] == LAUNCHES


@pytest.mark.parametrize("seed", SEEDS)
def test_it_is_killed_at_every_write(team, proxy, start_operator, tmp_path, seed):
    pid_file, rng, killed_at, spared = tmp_path / "pid", random.Random(seed), [], set()

    def kill():
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
        return 500

    def identity(request):
        """A write that is repeated after the restart must get through, or nothing would move."""
        return (
            request.method,
            request.path,
            re.sub(rb'"(resourceVersion|uid)": "[^"]*"|"value": "\d+"', b"", request.body),
        )

    def before(request):
        if request.write and rng.random() < 0.15:
            return kill()
        return None

    def after(request, status):
        if request.write and status < 300 and identity(request) not in spared:
            spared.add(identity(request))
            killed_at.append(f"{request.method} {request.path.split('/namespaces/')[1].split('/')[1]}")
            return kill()
        return None

    command = (sys.executable, ROOT / "testbed/restarting.py", pid_file)
    operator = start_operator(url=proxy.url, command=command, namespaces=[team.name])
    proxy.before, proxy.after = before, after
    try:
        launched = team.tune(any_change_helps, **SHORT | {"budget": {"steps": 0, "coreHours": 5}})
        eventually(lambda: team.status().get("verdict"), "the verdict", seconds=600)
        check_whole(team, launched)
    finally:
        proxy.before, proxy.after = lambda _: None, lambda *_: None
        operator.process.wait_for(f"http://127.0.0.1:{operator.config['healthPort']}/healthz")
        operator.kill()
        kill()
    for write in ("POST sparktuningtrials", "POST sparkapplications", "DELETE sparkapplications"):
        assert killed_at.count(write) == LAUNCHES
    assert {"POST secrets", "PUT sparktuningtrials", "PATCH sparktuningjobs", "POST configmaps"} <= set(killed_at)


@pytest.mark.parametrize("seed", SEEDS)
def test_requests_are_refused_and_replies_are_lost(team, proxy, start_operator, seed):
    start_operator(url=proxy.url)
    rng, spoilt = random.Random(seed), []

    def spoil(request, statuses, chance):
        if rng.random() < chance:
            spoilt.append(rng.choice(statuses))
            return spoilt[-1]
        return None

    def before(request):
        # To a create, 409 says that the object exists, which the API server never makes up.
        conflict = [409] * 3 if request.method in ("PUT", "PATCH") else []
        return spoil(request, [429, 500, 503, *conflict], 0.12 if request.write else 0.03)

    proxy.before, proxy.after = before, lambda request, _: request.write and spoil(request, [504], 0.06)
    launched = team.tune(any_change_helps, **SHORT)
    eventually(lambda: team.status().get("verdict"), "the verdict", seconds=600)
    check_whole(team, launched)
    assert len(spoilt) >= 5


def test_a_silent_watch_a_rotated_token_and_a_restart_of_the_api_server(team, proxy, start_operator):
    operator, held = start_operator(url=proxy.url, watchSilence="3s"), (1, 2, 3)
    launched = team.tune(lambda app: Script(state=None) if len(launched) in held else any_change_helps(app), **SHORT)

    def rotate():
        old = operator.token
        operator.new_token()
        proxy.before = lambda request: 401 if request.token == old else None

    def restart():
        team.plane.api_server.kill()
        team.plane.start_api_server()

    for number, fault in zip(held, (proxy.silence_watches, rotate, restart), strict=True):
        eventually(lambda number=number: len(launched) > number, "the held trial")
        fault()
        release(team, launched[number])
    check_whole(team, launched)
    assert {request.token for request in proxy.requests[-10:]} == {operator.token}


def test_two_operators_and_an_upgrade_repeat_no_run(team, start_operator):
    first, _ = start_operator(), start_operator()
    launched = start_held(team, 3)
    first.kill()
    team.plane.helm_upgrade("--set", "pendingTimeout=11m")
    start_operator()
    release(team, launched[3])
    check_whole(team, launched)


@pytest.mark.parametrize("answer", [None, '{"data": {"result": [{"metric": 3, "value": ["x"]}]}}'])
def test_prometheus_is_down_or_answers_nonsense(team, start_operator, own_stack, answer):
    port = free_port()
    if answer:
        own_stack.callback((server := serve(lambda path: answer)).shutdown)
        port = server.server_port
    start_operator(prometheus={"url": f"http://127.0.0.1:{port}"})
    check_whole(team, team.tune(any_change_helps, **SHORT))
    assert team.status()["LoadKnown"]["reason"] == "PrometheusUnavailable"


def test_a_finished_job_costs_no_request_and_a_running_one_none_between_events(team, proxy, start_operator):
    operator = start_operator(url=proxy.url)
    check_whole(team, team.tune(any_change_helps, **SHORT))
    operator.kill()
    proxy.requests.clear()
    start_operator(url=proxy.url, pendingTimeout="12s")
    team.tune(lambda app: Script(1, "RUNNING"), "running")
    eventually(
        lambda: any(
            "driver" in trial.get("status", {}) for trial in team.trials()[:2] if "running" in trial["metadata"]["name"]
        ),
        "its pod",
    )
    time.sleep(1)
    before = len(proxy.requests)
    time.sleep(4)
    # Apache's CRD is not installed here, so the operator looks for it now and then, whatever its jobs do.
    asked = [request.path for request in proxy.requests[before:] if not request.watch]
    assert not [path for path in asked if not path.startswith("/apis/spark.apache.org/v1/sparkapplications?")]
    assert not [request.path for request in proxy.requests if "nightly" in request.path]


def test_a_deleted_trial_stays_spent_and_a_deleted_output_comes_back_at_the_end(team, start_operator):
    start_operator()
    launched = start_held(team, 3)
    spent = team.status()["spent"]["coreHours"]
    for number in (2, 3):
        team.kubectl("delete", "stt", launched[number]["metadata"]["name"])
    status, names = team.finished(), [app["metadata"]["name"] for app in launched]
    assert status["verdict"] == "Improved" and len(set(names)) == len(names) <= status["maxLaunches"]
    trials = team.trials()
    assert [trial["spec"]["origin"] for trial in trials[2:4]] == ["deleted"] * 2
    assert sum(trial["status"]["coreHours"] for trial in trials[:4]) >= spent - 1e-3
    result = team.config_map()["data"]
    team.kubectl("delete", "configmap", "nightly-tuned")
    team.apply(job_manifest(**SHORT, output={"configMap": "nightly-tuned"}))
    assert team.finished()["trials"] == len(names) and team.config_map()["data"] == result


def test_a_bad_job_stalls_no_other_and_the_cap_holds(team, start_operator):
    operator, other = start_operator(maxRunningTrials=1), Namespace(team.plane, team.spark)
    huge = APPLICATION | {"arguments": ["x" * 300_000]}
    other.apply(job_manifest("huge", workload={"template": huge, "safeToRerun": True}), "--server-side")
    other.apply(
        job_manifest(
            "odd", workload={"template": APPLICATION | {"deps": 7, "executor": {"sidecars": 7}}, "safeToRerun": True}
        )
    )
    launched = start_held(team, 1)
    waiting = other.tune(any_change_helps, **SHORT)
    assert "256 KiB" in other.reason("TooLarge", "huge")["Stalled"]["message"]
    other.reason("InvalidApplication", "odd")
    other.reason("WaitingForSlot")
    operator.kill()
    operator.start()
    time.sleep(1)
    assert not waiting
    release(team, launched[1])
    check_whole(team, launched)
    check_whole(other, waiting)
    assert waiting[0]["metadata"]["creationTimestamp"] >= launched[-1]["metadata"]["creationTimestamp"]
    assert all(json.loads(line)["level"] for line in operator.log.read_text().splitlines())
    other.kubectl("delete", "stj", "--all")


def test_kubeflows_crd_is_missing_and_comes_later(team, start_operator):
    team.kubectl("delete", "-f", KUBEFLOW_CRDS)
    start_operator()
    launched = team.tune(any_change_helps, **SHORT)
    team.reason("SparkOperatorMissing")
    team.kubectl("create", "-f", KUBEFLOW_CRDS)
    team.plane.wait_for_crds()
    team.kubectl("annotate", "stj", "nightly", "look=again")
    check_whole(team, launched)


def test_uninstalling_keeps_results_and_blocks_no_namespace(team, start_operator):
    operator, doomed = start_operator(), Namespace(team.plane, team.spark)
    check_whole(team, team.tune(any_change_helps, **SHORT))
    start_held(doomed, 0)
    operator.kill()
    team.plane.kubectl.run("helm", "uninstall", "sparktune", "-n", "sparktune")
    try:
        assert team.config_map()["data"] and team.status()["verdict"] and team.list("sparktuningmodels")
        team.plane.kubectl("delete", "namespace", doomed.name, "--timeout=120s")
    finally:
        team.plane.helm_upgrade()
