"""What the backends for Apache's operator and plain spark-submit make of their objects."""

import pytest

from sparktune import safety
from sparktune.backends.apache import Apache
from sparktune.backends.spark_submit import SparkSubmit, stands_for_a_run, unknown_launcher
from sparktune.policy.identity import fingerprint
from sparktune.safety.redaction import mask_manifest
from sparktune.spark.documents import merge
from sparktune.spark.job_names import job_name
from testbed.launchers import APACHE_SPEC, SIZES
from testbed.scripted_spark import container_status, stamp
from testbed.simulation import APPLICATION, application_of


def apache(*states, attempt=0, name="orders"):
    history = {str(number + 8): {"currentStateSummary": state} for number, state in enumerate(states)}
    status = {"stateTransitionHistory": history, "currentAttemptSummary": {"attemptInfo": {"id": attempt}}}
    metadata = {"name": name, "namespace": "team", "uid": "u"}
    return Apache.state_of({"metadata": metadata, "spec": APACHE_SPEC} | ({"status": status} if states else {}))


@pytest.mark.parametrize(
    ("states", "phase", "failure"),
    [
        ((), "New", None),
        (("Submitted", "DriverReady"), "Active", None),
        (("RunningHealthy", "Succeeded", "ResourceReleased"), "Completed", None),
        (("RunningHealthy", "Failed", "TerminatedWithoutReleaseResources"), "Failed", "Driver"),
        (("DriverEvicted", "ResourceReleased"), "Failed", "Evicted"),
        (("ExecutorsStartTimedOut", "ResourceReleased"), "Failed", "TimedOut"),
        (("Submitted", "Failed", "ScheduledToRestart", "DriverReady"), "Active", None),
    ],
)
def test_the_outcome_comes_from_the_history_of_the_latest_attempt(states, phase, failure):
    assert (apache(*states).phase, apache(*states).failure) == (phase, failure)


def test_a_restart_is_a_retry_with_an_id_of_its_own():
    state = apache("ScheduledToRestart", attempt=1)
    assert (state.retried, state.application_id) == (True, "orders-1")
    assert len(apache("Submitted", name="n" * 60).application_id) == 46


def test_a_trial_keeps_a_template_in_a_file_and_takes_no_route_and_prints_no_argument():
    own = {
        "sparkConf": {"spark.kubernetes.driver.podTemplateFile": "s3a://t/pod.yaml"},
        "driverServiceIngressList": [{}],
    }
    trial = Apache(merge(APACHE_SPEC, own)).trial_manifest("t", {"a": "b"}, 60)["spec"]
    assert not trial.keys() & {"driverSpec", "driverServiceIngressList"}
    assert trial["sparkConf"]["spark.kubernetes.executor.label.a"] == "b" and "hunter2222" not in str(
        mask_manifest(trial)
    )


def driver(conf=SIZES, main="local:///opt/nightly.jar", exit_code=None, **metadata):
    labels = {"spark-role": "driver", "spark-app-selector": "spark-1", "spark-app-name": "nightly"}
    arguments = ["driver", "--properties-file", "/f", "--class", "example.Nightly", main, "--conf", "x=y"]
    spec = {
        "containers": [{"name": "log-shipper"}, {"name": "spark-kubernetes-driver", "args": arguments}],
        "volumes": [{"name": "spark-conf-volume-driver", "configMap": {"name": "c"}}],
        "sparkConf": conf,
    }
    metadata = {"name": "d", "uid": "u", "creationTimestamp": stamp(), "labels": labels} | metadata
    return {"metadata": metadata, "spec": spec, "status": container_status("driver", (stamp(9), stamp()), exit_code)}


def test_a_submitted_job_has_the_fingerprint_of_its_manifest_and_uploads_are_not_new_code():
    conf = SIZES | {"spark.driver.memory": "2g", "spark.kubernetes.memoryOverheadFactor": "0.1", "spark.app.id": "x"}
    apps = [SparkSubmit.of(driver(conf, f"s3a://b/spark-upload-{id}/nightly.jar")).application for id in ("1a", "2b")]
    assert fingerprint(apps[0]) == fingerprint(apps[1])
    assert fingerprint(apps[0]).settings == fingerprint(application_of(APPLICATION)).settings
    assert (apps[0].arguments, [each["name"] for each in apps[0].pods["driver"].sidecars]) == (
        ["--conf", "x=y"],
        ["log-shipper"],
    )


def test_spark_starts_two_executors_unless_told_and_the_driver_cannot_be_resized():
    app = SparkSubmit.of(driver({"spark.driver.cores": "4"})).application
    [violation] = safety.check(app, {"spark.driver.cores": "1"}, safety.Evidence())
    assert app.executors == 2 and violation.lasting


@pytest.mark.parametrize(
    ("pod", "phase", "failure"),
    [
        (driver(), "Active", None),
        (driver(exit_code=0), "Completed", None),
        (driver(exit_code=1), "Failed", "Driver"),
        (driver(exit_code=143), "Failed", "Evicted"),
        (driver(exit_code=0, deletionGracePeriodSeconds=30), "Failed", "Evicted"),
    ],
)
def test_a_run_ends_with_its_drivers_container(pod, phase, failure):
    assert (SparkSubmit.state_of(pod).phase, SparkSubmit.state_of(pod).failure) == (phase, failure)


def test_stackable_only_runs_spark_submit_and_an_executor_of_cluster_mode_is_no_run():
    owner = {"apiVersion": "spark.stackable.tech/v1alpha1", "kind": "SparkApplication"}
    assert not unknown_launcher(driver(ownerReferences=[owner]))
    assert unknown_launcher(merge(driver(managedFields=[{"manager": "helm"}]), {"spec": {"volumes": []}})) == "helm"
    url = {"name": "SPARK_DRIVER_URL", "value": "spark://x@nightly-0123456789abcdef-driver-svc.team.svc:7078"}
    executor = {"metadata": {"labels": {"spark-role": "executor"}}, "spec": {"containers": [{"env": [url]}]}}
    assert not stands_for_a_run(merge(driver(), executor))


def test_runs_of_one_job_share_a_name_and_different_jobs_do_not():
    def name(run, file="local:///jobs/orders.py", *arguments):
        return job_name(run, file, None, arguments)

    assert name("orders-2026-01-02") == name("orders-20260103", "s3a://b/orders-1.2.py") == "orders"
    assert name("etl") == "etl-orders" != name("etl", "local:///jobs/returns.py")
    shared = [
        name("arrow-spark", "run.py", *each) for each in (["sales", "2026-01-02"], ["sales", "2026-01-03"], ["tax"])
    ]
    assert shared[0] == shared[1] != shared[2] and shared[0].startswith("run-")
