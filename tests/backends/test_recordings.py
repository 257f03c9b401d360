"""Each way that a run can go under Kubeflow's operator.

Every test runs on the entries of situations.yaml. If KUBEFLOW_DIR is set, it also runs on recordings of real runs.
"""

from datetime import datetime, timedelta

import pytest
import yaml

from sparktune.api.trial import Cause, TrialStatus
from sparktune.backends import pods
from sparktune.backends.kubeflow import Kubeflow
from sparktune.backends.run_status import Snapshot, observe
from sparktune.spark.footprint import footprint
from testbed import KUBEFLOW, kubeflow_files
from tests.backends.situations import SITUATIONS, as_recording
from tests.fixtures import needs_kubeflow_files

CAUSES = {name: Cause[each["cause"]] if "cause" in each else None for name, each in SITUATIONS.items()}


class Run:
    """A recording's first application and its pods. Only this class calls the product."""

    def __init__(self, name, recording):
        self.name, self.recording, self.manifest = name, recording, recording["applications"][0]
        self.application = Kubeflow(self.manifest["spec"]).application

    def pods(self, role):
        labels = {"sparkoperator.k8s.io/app-name": self.manifest["metadata"]["name"], "spark-role": role}
        return [pod for pod in self.recording.get("pods") or [] if pod["metadata"]["labels"].items() >= labels.items()]

    def status(self, executors_seen=True, minutes_later=30):
        driver, executors = ([pods.record(pod) for pod in self.pods(role)] for role in ("driver", "executor"))
        seen = Snapshot(
            None if self.name == "deleted-while-running" else Kubeflow.state_of(self.manifest),
            next(iter(driver), None),
            executors if executors_seen else [],
            lambda: "\n".join(self.recording.get("driverLog") or []),
            lambda: self.recording.get("warnings") or [],
        )
        launched = datetime.fromisoformat(self.manifest["metadata"]["creationTimestamp"])
        # That recording ends on the second attempt, and the operator would have seen the first.
        before = TrialStatus(launched_at=launched, submission_id="first" if self.name == "suspend" else None)
        return observe(before, seen, self.application, False, launched + timedelta(minutes=minutes_later), 600)

    def predicted_requests(self, role):
        return getattr(footprint(self.application), role).spark


def read_recording(name):
    return yaml.safe_load((KUBEFLOW / "recorded" / f"{name}.yaml").read_text())


@pytest.fixture(params=[as_recording, pytest.param(read_recording, marks=needs_kubeflow_files)])
def run(request, name):
    return Run(name, request.param(name))


@needs_kubeflow_files
def test_no_recording_is_left_out():
    assert {path.stem for path in kubeflow_files("recorded")} - {"admission"} == CAUSES.keys()


@pytest.mark.parametrize(("name", "cause"), CAUSES.items())
def test_outcome_and_cause(run, cause):
    status = run.status()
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
def test_without_the_executors_pods_the_log_gives_the_cause(run, cause):
    assert run.status(executors_seen=False).cause == cause


@pytest.mark.parametrize("name", ["driver-unschedulable", "executors-unschedulable", "image-missing", "volume-missing"])
def test_a_pending_pod_is_waited_for(run):
    assert run.status(minutes_later=5).outcome is None


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("job-error", "PATH_NOT_FOUND"),
        ("volume-missing", '"code" not found'),
        ("driver-over-quota", "exceeded quota: team"),
    ],
)
def test_the_message_names_the_cause(run, words):
    assert words in run.status().message


@pytest.mark.parametrize(
    "name", ["completes", "typed-fields-win", "pod-template", "dynamic-allocation", "driver-heap-full"]
)
def test_the_footprint_is_what_the_pods_requested(run):
    for role in ("driver", "executor"):
        predicted = run.predicted_requests(role)
        requested = {predicted.of(pod["spec"]["containers"][0]["resources"]["requests"]) for pod in run.pods(role)}
        assert requested == {predicted}
