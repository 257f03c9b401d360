"""Every situation that the real Kubeflow operator was recorded in."""

from datetime import datetime, timedelta

import pytest
import yaml

from sparktune.api.trial import Cause, TrialStatus
from sparktune.backends import pods
from sparktune.backends.run_status import Snapshot, observe
from sparktune.spark.footprint import footprint
from testbed import KUBEFLOW, kubeflow_files, needs_kubeflow_files
from testbed.simulation import application_of

pytestmark = needs_kubeflow_files
CAUSES = {
    **dict.fromkeys(["completes", "dynamic-allocation", "edit-reruns", "pod-template", "scheduled"]),
    **dict.fromkeys(["scheduled-no-policy", "time-to-live", "typed-fields-win"]),
    "deleted-while-running": Cause.DELETED,
    "driver-evicted": Cause.DRIVER_PREEMPTED,
    "driver-force-deleted": Cause.DRIVER_PREEMPTED,
    "driver-heap-full": Cause.DRIVER_HEAP,
    "driver-oom-killed": Cause.DRIVER_OOM_KILLED,
    "driver-over-quota": Cause.OVER_QUOTA,
    "driver-unschedulable": Cause.DRIVER_UNSCHEDULABLE,
    "executor-evicted": Cause.EXECUTOR_PREEMPTED,
    "executor-heap-full": Cause.EXECUTOR_HEAP,
    "executors-over-quota": Cause.OVER_QUOTA,
    "executors-unschedulable": Cause.EXECUTORS_UNSCHEDULABLE,
    "fewer-executors": Cause.FEWER_EXECUTORS,
    "image-missing": Cause.IMAGE_MISSING,
    "invalid-setting": Cause.INVALID_SETTING,
    "invalid-size": Cause.INVALID_SETTING,
    "job-error": Cause.JOB_ERROR,
    "python-worker-oom-killed": Cause.EXECUTOR_OOM_KILLED,
    "retries": Cause.JOB_ERROR,
    "service-account-default": Cause.SERVICE_ACCOUNT,
    "service-account-missing": Cause.SERVICE_ACCOUNT,
    "suspend": Cause.DRIVER_PREEMPTED,
    "volume-missing": Cause.VOLUME_MISSING,
}


def load(name):
    return yaml.safe_load((KUBEFLOW / "recorded" / f"{name}.yaml").read_text())


def replay(name, executors_seen=True, minutes_later=30):
    recording = load(name)
    app = recording["applications"][0]
    own = [
        pod
        for pod in recording.get("pods") or []
        if pod["metadata"]["labels"]["sparkoperator.k8s.io/app-name"] == app["metadata"]["name"]
    ]
    driver, executors = (
        [pods.record(p) for p in own if p["metadata"]["labels"]["spark-role"] == role]
        for role in ("driver", "executor")
    )
    seen = Snapshot(
        None if name == "deleted-while-running" else app,
        next(iter(driver), None),
        executors if executors_seen else [],
        lambda: "\n".join(recording.get("driverLog") or []),
        lambda: recording.get("warnings") or [],
    )
    launched = datetime.fromisoformat(app["metadata"]["creationTimestamp"])
    # The recording ends on the second attempt, and the operator would have seen the first.
    before = TrialStatus(launched_at=launched, submission_id="first" if name == "suspend" else None)
    return observe(before, seen, application_of(app["spec"]), False, launched + timedelta(minutes=minutes_later), 600)


def test_no_recording_is_left_out():
    assert {path.stem for path in kubeflow_files("recorded")} - {"admission"} == CAUSES.keys()


@pytest.mark.parametrize(("name", "cause"), CAUSES.items())
def test_outcome_and_cause(name, cause):
    status = replay(name)
    assert (status.outcome, status.cause) == (cause.outcome if cause else "Succeeded", cause)
    assert bool(status.seconds) == (cause is None)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("executor-heap-full", Cause.EXECUTOR_HEAP),
        ("executor-evicted", Cause.EXECUTOR_PREEMPTED),
        ("python-worker-oom-killed", Cause.UNKNOWN),
    ],
)
def test_executors_that_went_unseen_leave_the_log_to_go_by(name, cause):
    assert replay(name, executors_seen=False).cause == cause


@pytest.mark.parametrize("name", ["driver-unschedulable", "executors-unschedulable", "image-missing", "volume-missing"])
def test_a_pending_pod_is_given_its_time(name):
    assert replay(name, minutes_later=5).outcome is None


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("job-error", "PATH_NOT_FOUND"),
        ("volume-missing", '"code" not found'),
        ("driver-over-quota", "exceeded quota: team"),
    ],
)
def test_the_message_names_the_cause(name, words):
    assert words in replay(name).message


@pytest.mark.parametrize(
    "name", ["completes", "typed-fields-win", "pod-template", "dynamic-allocation", "driver-heap-full"]
)
def test_the_footprint_is_what_the_real_pods_requested(name):
    recording = load(name)
    size = footprint(application_of(recording["applications"][0]["spec"]))
    for pod in recording["pods"]:
        requested = pod["spec"]["containers"][0]["resources"]["requests"]
        expected = getattr(size, pod["metadata"]["labels"]["spark-role"]).spark
        assert expected == expected.of(requested)
