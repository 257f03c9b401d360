"""Policies and their webhook, against a real API server. The scheduler and Spark are scripted."""

import base64
import json
import shlex
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from sparktune.spark.documents import merge
from sparktune.spark.memory_metrics import POLLING_INTERVAL
from testbed import SPARKTUNE, eventually
from testbed.scheduler import LABELS, RESOURCES, Scheduler, policy_manifest
from testbed.scripted_spark import Script
from testbed.simulation import APPLICATION, application_of
from tests.controllers.operator.test_experience import logging_to

pytestmark = pytest.mark.usefixtures("operator")
INSTANCES = "spark.executor.instances"
ONLY_EXECUTORS = {
    key: {"pinned": True} for key in ("spark.executor.cores", "spark.executor.memory", "spark.driver.cores")
}
HOLDING = {"mode": "Tune", "objective": {"deadline": "10m"}}
"""A run of 100 s is so early that the next one gets fewer executors."""


def idle(app):
    return Script(100)


def changes(run):
    """A run of the user's own settings has none, even if it was made to measure its memory."""
    return purpose(run) != "Own" and run["metadata"]["annotations"]["sparktune.dev/changes"]


def purpose(run):
    return json.loads(run["metadata"].get("annotations", {}).get("sparktune.dev/injected", "{}")).get("purpose", "Own")


def status_of(team, name="nightly"):
    status = (
        team.plane.http.get(f"{RESOURCES}/namespaces/{team.name}/sparktuningpolicies/{name}").json().get("status", {})
    )
    return status | {condition["type"]: condition for condition in status.get("conditions", [])}


def following(team, spec=APPLICATION, policy=None, **options):
    team.apply(policy_manifest(**policy or {"mode": "Tune", "parameters": ONLY_EXECUTORS}))
    return Scheduler(team.spark, team.name, spec, **options)


def injecting(job):
    """The API server may not have heard of the certificate yet."""
    return eventually(lambda: changes(run := job.create(dry_run=True)) and run, "a change")


def up_to_a_step(job):
    for _ in range(3):
        assert not changes(job.run(idle))
    injecting(job)


def test_recommend_changes_nothing_and_keeps_unproven_advice(team):
    spec = merge(
        logging_to(team.plane.folder / "event-logs" / team.name)["template"], {"arguments": ["--key", "hunter2222"]}
    )
    job = following(team, spec, {"objective": {"minimize": "duration"}, "limits": {"memory": "64Gi"}})
    for _ in range(2):
        run = job.run(idle)["spec"]
        assert run["executor"] == APPLICATION["executor"] and POLLING_INTERVAL not in run["sparkConf"]
    [advice] = team.list("configmaps", "/api/v1")
    assert advice["metadata"]["annotations"]["sparktune.dev/verdict"] == "Unproven"
    assert "UNPROVEN" in advice["data"]["why.txt"] and "Stage 0 spilled 88 GiB" in advice["data"]["why.txt"]
    assert yaml.safe_load(advice["data"]["patch.yaml"])["spec"]["template"]["executor"]["memory"] == "8192m"
    assert POLLING_INTERVAL in advice["data"]["why.txt"] and POLLING_INTERVAL not in advice["data"]["patch.yaml"]
    assert advice["metadata"]["name"] in job.history()["message"]
    assert "hunter2222" not in str([advice, job.history(), team.list("events", "/api/v1")])


def test_tune_steps_confirms_promotes_and_gives_the_users_settings_back(team, operator):
    job = following(team)
    up_to_a_step(job)
    runs = [job.run(idle) for _ in range(5)]
    assert list(map(purpose, runs)) == ["Step", "Confirmation", "Own", "Confirmation", "Confirmation"]
    assert f"{INSTANCES}: 4 -> 3. " in changes(runs[0])
    assert all(POLLING_INTERVAL in run["spec"]["sparkConf"] for run in runs)
    assert job.history()["progress"]["good"]["settings"] == {INSTANCES: "3"}
    eventually(lambda: status_of(team).get("runs") == 8, "the status")
    header, row = (line.split() for line in team.kubectl("get", "sparktuningpolicies").splitlines())
    assert dict(zip(header, row, strict=True)).items() >= {"JOBS": "1", "RUNS": "8", "SAVING": "11%"}.items()
    assert f'sparktune_policy_runs{{namespace="{team.name}",policy="nightly"}} 8' in operator.metrics()
    assert json.loads(team.list("configmaps", "/api/v1")[0]["data"]["conf.json"]) == {INSTANCES: "3"}
    assert "Promoted" in {event["reason"] for event in team.list("events", "/api/v1")}

    job.spec = APPLICATION | {"image": "spark:next"}
    assert purpose(job.run(idle)) == "Proven" and "code is new" in job.history()["message"]
    job.spec = merge(APPLICATION, {"executor": {"memory": "5g"}})
    assert not changes(job.run(idle)) and not job.history()["progress"]["good"]["settings"]
    for _ in range(2):
        job.run(idle)
    injecting(job)
    team.kubectl("delete", "stp", "nightly")
    eventually(lambda: not changes(job.create(dry_run=True)), "the user's own settings")
    eventually(lambda: not job.history() and f'{team.name}",policy' not in operator.metrics(), "cleanup")
    assert len(team.applications()) == 12


def test_one_step_at_a_time_and_none_after_a_failure_even_across_a_restart(team, operator):
    job = following(team, merge(APPLICATION, {"executor": {"memory": "lots"}}))
    job.create()
    assert "spark.executor.memory" in job.until(lambda history: history["state"] == "Stalled")["message"]
    job.spec = APPLICATION
    up_to_a_step(job)
    assert purpose(job.create(dry_run=True)) == purpose(job.create(dry_run=True)) == "Step"
    step, beside = job.create(), job.create()
    assert (purpose(step), purpose(beside)) == ("Step", "Own")
    job.until(lambda history: history["seen"] == 5)
    operator.kill()
    unattended = job.create()
    assert not changes(unattended)
    team.spark.play(step, Script(30, "FAILED", "java.lang.IllegalStateException: no\n"))
    team.spark.play(unattended, Script(100))
    operator.start()
    history = job.until(lambda history: history["finished"] == 5)
    assert [run["status"].get("outcome") for run in history["runs"][3:]] == ["Failed", None, "Succeeded"]
    assert (
        history["saved"] < 0
        and history["decision"]["next"]["settings"]
        != json.loads(step["metadata"]["annotations"]["sparktune.dev/injected"])["settings"]
    )
    assert job.finish(beside, idle)["finished"] == 6


def test_airflows_runs_are_grouped_by_a_label_and_read_though_deleted_at_once(team):
    labels = LABELS | {"dag": "Daily_Report"}
    job = following(team, policy=HOLDING | {"groupBy": "dag"}, name="daily", schedule=False, labels=labels)
    eventually(lambda: status_of(team), "the policy")
    run = job.create(annotations={"sparktune.dev/work": "12.5"})
    job.name = "Daily_Report"
    job.until(lambda history: history["seen"])
    team.spark.play(run, Script(100))
    team.plane.http.delete(f"{job.path}/{run['metadata']['name']}")
    [seen] = job.until(lambda history: history["finished"])["runs"]
    assert (seen["status"]["seconds"], seen["work"]) == (100, 12.5)
    job.name = "daily"
    injecting(job)
    for metadata in (
        {"labels": {"team": "data", "dag": "Daily_Report"}},
        {"labels": labels | {"sparktune.dev/trial": "x"}},
        {"labels": labels | {"kustomize.toolkit.fluxcd.io/name": "apps"}},
        {"annotations": {"argocd.argoproj.io/tracking-id": "apps:x"}},
    ):
        assert not changes(job.create(dry_run=True, **metadata))
    job.create()
    team.apply(policy_manifest("second"))
    eventually(lambda: "both select" in status_of(team)["Ready"]["message"], "the overlap")
    assert not changes(job.create(dry_run=True))


def test_an_application_that_argo_cd_manages_gets_advice_only(team):
    job = following(team, schedule=False)
    run = job.create(name="etl", annotations={"argocd.argoproj.io/tracking-id": "apps:x"})
    history = job.finish(run, idle)
    assert (history["state"], "decision" in history) == ("Advising", False) and "Argo CD" in history["message"]


def test_a_step_that_the_cluster_would_refuse_is_never_injected(team):
    rule = {
        "apiGroups": ["sparkoperator.k8s.io"],
        "apiVersions": ["*"],
        "operations": ["CREATE"],
        "resources": ["sparkapplications"],
    }
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}}}
    for kind, spec in {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "object.spec.executor.instances == 4"}],
        },
        "ValidatingAdmissionPolicyBinding": {
            "policyName": team.name,
            "validationActions": ["Deny"],
            "matchResources": here,
        },
    }.items():
        team.apply(
            {
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "metadata": {"name": team.name},
                "spec": spec,
            }
        )
    job = following(team)
    fewer = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": {"name": "x"}}
    fewer["spec"] = merge(APPLICATION, {"executor": {"instances": 3}})
    eventually(lambda: team.apply(fewer, "--dry-run=server", check=False).returncode, "the rule to count")
    assert [job.run(idle)["spec"]["executor"]["instances"] for _ in range(5)] == [4] * 5
    assert "Unschedulable" in [each["outcome"] for each in job.history()["progress"]["tried"]]


def defaulting_webhook(team, stack, name):
    """Stores defaults as Kubeflow's webhook does. Webhooks are called in the order of their names."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
            spec, patch = request["object"]["spec"], []
            for role, field, value in [
                (r, *each) for r in ("driver", "executor") for each in (("cores", 1), ("memory", "1g"))
            ]:
                if field not in spec[role] and f"spark.{role}.{field}" not in spec["sparkConf"]:
                    patch.append({"op": "add", "path": f"/spec/{role}/{field}", "value": value})
            response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
            response["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps(
                    {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
                ).encode()
            )

        def log_message(self, *_):
            pass

    server, tls = ThreadingHTTPServer(("127.0.0.1", 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(team.plane.certificate, team.plane.certificate.with_suffix(".key"))
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    bundle = base64.b64encode(team.plane.certificate.read_bytes()).decode()
    hook = {
        "name": "defaults.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}},
        "rules": [
            {
                "apiGroups": ["sparkoperator.k8s.io"],
                "apiVersions": ["*"],
                "resources": ["sparkapplications"],
                "operations": ["CREATE"],
            }
        ],
        "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle},
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    team.apply(kind | {"metadata": {"name": name}, "webhooks": [hook]})


@pytest.mark.parametrize("name", ["a-before-ours", "z-after-ours"])
def test_it_works_in_either_order_with_a_defaulting_webhook(team, stack, name):
    defaulting_webhook(team, stack, name)
    job = following(team, APPLICATION | {"driver": {}, "executor": {}, "sparkConf": {INSTANCES: "8"}}, HOLDING)
    eventually(lambda: job.create(dry_run=True)["spec"]["driver"], "the defaults")
    job.run(idle)
    injecting(job)
    run = job.run(idle)
    assert application_of(run["spec"]).executors < 8 and INSTANCES not in run["spec"].get("sparkConf", {})
    assert run["spec"]["executor"]["memory"] == "1g"
    first, second = job.history()["runs"]
    assert first["fingerprint"] == second["fingerprint"] and second["purpose"] == "Deadline"


def test_apply_injects_a_confirmed_result_and_withdraws_it_if_it_keeps_failing(team):
    job = following(team, policy={"mode": "Apply"})
    reference = {"applicationRef": {"kind": "ScheduledSparkApplication", "name": "etl"}, "safeToRerun": True}
    partitions = "spark.sql.shuffle.partitions"
    team.tune(lambda app: Script(50 if partitions in app.conf else 100), workload=reference, budget={"steps": 1})
    tuned = team.finished()["best"]["settings"]
    assert application_of(injecting(job)["spec"]).conf.items() >= tuned.items()
    assert "From SparkTuningJob nightly" in changes(job.run(lambda app: Script(50)))

    def failing(app):
        return Script(20, "FAILED", "java.lang.Error: no\n") if partitions in app.conf else Script(100)

    assert [purpose(job.run(failing)) for _ in range(5)] == ["Proven", "Own", "Proven", "Own", "Own"]
    assert "withdrawn" in job.history()["message"] and job.history()["seen"] == 6


def test_a_deadline_beyond_the_limits_is_a_condition(team):
    job = following(
        team, policy={"mode": "Tune", "objective": {"deadline": "100s"}, "limits": {"cores": 13, "memory": "64Gi"}}
    )
    job.run(lambda app: Script(300))
    injecting(job)
    run = job.run(lambda app: Script(200))
    assert (run["spec"]["executor"]["instances"], run["spec"]["sparkConf"]["spark.sql.shuffle.partitions"]) == (
        6,
        "300",
    )
    eventually(lambda: status_of(team)["DeadlineMet"]["reason"] == "LimitsTooTight", "the condition")


def test_the_certificate_is_renewed_with_no_run_missed(team, operator):
    def certificate():
        return team.plane.kubectl.get("secret", "sparktune-webhook", "-n", "sparktune")["data"]["tls.crt"]

    job, usual = following(team, policy=HOLDING), operator.config["webhook"]
    job.run(idle)
    operator.kill()
    team.plane.kubectl("patch", "secret", "sparktune-webhook", "-n", "sparktune", "-p", '{"data":{"tls.crt":""}}')
    operator.start(webhook=usual | {"certificateLife": "9s"})
    try:
        injecting(job)
        seen = {certificate()}
        while len(seen) < 3:
            assert changes(job.create(dry_run=True))
            seen.add(certificate())
    finally:
        operator.kill()
        operator.start(webhook=usual | {"certificateLife": "2160h"})
    injecting(job)


def test_a_held_size_outlives_a_deploy_and_one_command_makes_it_permanent_while_the_operator_is_down(team, operator):
    holding = {"mode": "Tune", "objective": {"deadline": "100s"}, "limits": {"cores": 64, "memory": "256Gi"}}
    job = following(team, policy=holding)
    job.run(lambda app: Script(170))
    held = injecting(job)["spec"]["executor"]["instances"]
    job.spec = APPLICATION | {"image": "spark:next"}
    assert job.run(lambda app: Script(86))["spec"]["executor"]["instances"] == held > 4
    labels = f'{{namespace="{team.name}",policy="nightly"}}'
    eventually(lambda: f"sparktune_policy_dependent_jobs{labels} 1" in operator.metrics(), "the gauge")
    command = shlex.split(job.history()["message"].split("`")[1])
    operator.kill()
    try:
        assert not changes(job.create())
        team.plane.kubectl.run(SPARKTUNE, *command[1:], "--yes")
    finally:
        operator.start()
    schedule = json.loads(team.kubectl("get", "scheduledsparkapplication", "etl", "-o", "json"))
    assert schedule["spec"]["template"]["executor"]["instances"] == held
    eventually(lambda: "RunNotTuned" in str(team.list("events", "/api/v1")), "the warning")
    assert f"sparktune_policy_missed_runs_total{labels} 1" in operator.metrics()


def test_a_result_that_is_not_safe_is_neither_injected_nor_applied(team):
    """An earlier release could publish such a one."""
    job = following(team, policy={"mode": "Apply"})
    reference = {"applicationRef": {"kind": "ScheduledSparkApplication", "name": "etl"}, "safeToRerun": True}
    team.tune(lambda app: Script(50 if "spark.sql.shuffle.partitions" in app.conf else 100), workload=reference)
    team.finished()
    injecting(job)
    unsafe = {"key": "spark.sql.adaptive.enabled", "before": "true", "after": "false", "reason": "Found by search."}
    patch = json.dumps({"status": {"changes": [unsafe], "fingerprint": None}})
    team.kubectl("patch", "stj", "nightly", "--subresource=status", "--type=merge", "-p", patch)
    job.until(lambda history: "not safe" in history["message"])
    refused = team.plane.kubectl.run(SPARKTUNE, "apply", "nightly", "-n", team.name, "--yes", "--json", check=False)
    assert not changes(job.create(dry_run=True)) and json.loads(refused.stdout)["reason"] == "NotSafe"
