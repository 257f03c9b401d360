from datetime import UTC, datetime, timedelta

import pytest

from sparktune.api.trial import Cause, PodRecord, TrialStatus
from sparktune.backends import pods
from sparktune.backends.kubeflow import Kubeflow
from sparktune.backends.run_status import Snapshot, observe, observe_production, stop_ending
from sparktune.spark.documents import merge
from testbed.simulation import APPLICATION, application_of

TWO_EXECUTORS = merge(APPLICATION, {"executor": {"instances": 2}})
EXIT_1 = "driver container failed with ExitCode: 1, Reason: Error"


def at(seconds):
    return None if seconds is None else datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def pod(name, created, started, ended, **more):
    return PodRecord(name=name, created_at=at(created), started_at=at(started), ended_at=at(ended), **more)


DRIVER = pod("driver", 0, 300, 500)
RUNNING = pod("driver", 0, 1, None)
EXECUTORS = [pod("exec-1", 310, 330, 500), pod("exec-2", 310, 370, 500)]


def look(state, driver=DRIVER, executors=EXECUTORS, log="", error=EXIT_1, spec=TWO_EXECUTORS, now=1000, earlier=None):
    application = {"status": {"applicationState": {"state": state, "errorMessage": error}}}
    seen = Snapshot(
        Kubeflow.state_of(application),
        driver,
        executors,
        lambda: log,
        lambda: ['MountVolume.SetUp failed: "x-conf-map" not found'],
    )
    return observe(TrialStatus(launched_at=at(0), executors=earlier), seen, application_of(spec), False, at(now), 600)


def test_queueing_and_image_pulls_are_left_out_of_the_time():
    assert look("COMPLETED").seconds == 200 - 60


def test_dynamic_allocation_is_charged_for_executors_lifetimes():
    spec = merge(
        APPLICATION, {"executor": {"instances": None}, "dynamicAllocation": {"enabled": True, "maxExecutors": 50}}
    )
    status = look("COMPLETED", executors=[*EXECUTORS, pod("exec-3", 400, None, 500)], spec=spec)
    assert status.seconds == 200
    assert status.core_hours * 3600 == pytest.approx(200 + 2 * (170 + 130), abs=0.01)


@pytest.mark.parametrize(
    ("state", "facts", "cause"),
    [
        ("COMPLETED", {"log": "print says OutOfMemoryError"}, None),
        ("COMPLETED", {"executors": [EXECUTORS[0], pod("exec-2", 310, None, 500)]}, Cause.FEWER_EXECUTORS),
        (
            "COMPLETED",
            {"executors": [*EXECUTORS, pod("exec-3", 1, 2, 3, ending="Preempted")]},
            Cause.EXECUTOR_PREEMPTED,
        ),
        ("COMPLETED", {"driver": None}, Cause.UNKNOWN),
        ("FAILED", {"log": ": java.lang.OutOfMemoryError: Java heap space"}, Cause.DRIVER_HEAP),
        ("FAILED", {"log": "WARN Lost task 1.0: java.lang.OutOfMemoryError: Java heap space"}, Cause.EXECUTOR_HEAP),
        ("FAILED", {"executors": [pod("exec-1", 1, 2, 3, ending="OOMKilled")]}, Cause.EXECUTOR_OOM_KILLED),
        ("FAILED", {"executors": [], "log": "pods is forbidden: exceeded quota: a"}, Cause.OVER_QUOTA),
        ("FAILED", {"error": "driver pod not found"}, Cause.DRIVER_PREEMPTED),
        ("FAILED", {"log": "ValueError: no input"}, Cause.JOB_ERROR),
        ("FAILED", {"log": 'ValueError: x\npvc is forbidden: User "system:serviceaccount:a:b"'}, Cause.JOB_ERROR),
        ("FAILED", {"log": "IllegalArgumentException: not an org.apache.spark.sql.Row"}, Cause.JOB_ERROR),
        ("FAILED", {"error": "driver container failed with ExitCode: 137, Reason: Error", "log": "x"}, Cause.UNKNOWN),
        ("FAILED", {"log": ""}, Cause.UNKNOWN),
        ("SUBMITTED", {"driver": pod("driver", 0, None, None, waiting="Image")}, Cause.IMAGE_MISSING),
        ("SUBMITTED", {"driver": pod("driver", 0, None, None)}, Cause.DRIVER_UNSCHEDULABLE),
        (
            "RUNNING",
            {"driver": pod("driver", 0, 1, None), "executors": [pod("exec-1", 5, None, None)]},
            Cause.EXECUTORS_UNSCHEDULABLE,
        ),
        ("RUNNING", {"driver": RUNNING, "executors": [], "log": "is forbidden: exceeded quota: a"}, Cause.OVER_QUOTA),
        (
            "RUNNING",
            {"driver": RUNNING, "executors": [pod("e", 1, 2, 3, ending="Preempted")]},
            Cause.EXECUTOR_PREEMPTED,
        ),
        ("COMPLETED", {"executors": [], "earlier": [pod("exec-1", 310, None, None)]}, None),
        (
            "COMPLETED",
            {"executors": [], "earlier": [pod("e", 310, None, None, waiting="Unschedulable")]},
            Cause.UNKNOWN,
        ),
        (None, {"driver": None, "executors": []}, Cause.NOT_PICKED_UP),
    ],
)
def test_causes(state, facts, cause):
    status = look(state, **facts)
    assert status.outcome and status.cause == cause


def test_a_completed_run_that_lost_an_executor_to_memory_says_so():
    status = look("COMPLETED", executors=[*EXECUTORS, pod("exec-3", 400, 401, 420, ending="HeapFull")])
    assert (status.outcome, status.memory_loss) == ("Succeeded", Cause.EXECUTOR_HEAP)


def test_a_wait_in_kueue_is_no_fault():
    assert look("SUSPENDED", driver=None, executors=[], now=50_000).outcome is None


def test_a_late_sighting_does_not_undo_an_ending():
    ended = pod("exec-1", 1, 2, 3, ending="HeapFull")
    assert pods.updated(ended, pod("exec-1", 1, 2, None)) == ended


def test_a_run_that_is_cut_off_before_its_executors_came_is_not_called_slow():
    status = look("RUNNING", driver=RUNNING, executors=[])
    assert status.outcome is None
    assert stop_ending(status, application_of(TWO_EXECUTORS), (Cause.CUT_OFF, ""))[0] == Cause.FEWER_EXECUTORS


LOST_TASK = "WARN TaskSetManager: Lost task 1.0 in stage 4.0 (TID 7) (executor 2): "


@pytest.mark.parametrize(
    "error",
    [
        "org.apache.gluten.memory.ThrowOnOomMemoryTarget$OutOfMemoryException: Not enough spark off-heap memory",
        "io.netty.util.internal.OutOfDirectMemoryError: failed to allocate 4194304 byte(s) of direct memory",
        "java.lang.OutOfMemoryError: Cannot reserve 1024 bytes of direct buffer memory",
    ],
)
def test_running_out_of_memory_outside_the_heap_is_a_loss_to_memory(error):
    assert look("FAILED", log=LOST_TASK + error).cause == Cause.EXECUTOR_OFF_HEAP
    assert look("COMPLETED", log=LOST_TASK + error).memory_loss == Cause.EXECUTOR_OFF_HEAP


def evicted(message, reason="Evicted"):
    metadata = {"name": "exec-3", "creationTimestamp": at(320)}
    return pods.record({"metadata": metadata, "status": {"reason": reason, "message": message}}, at(400))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ('Usage of EmptyDir volume "scratch" exceeds the limit "5Gi".', Cause.DISK_FULL),
        ("Pod ephemeral local storage usage exceeds the total limit of containers 5Gi.", Cause.DISK_FULL),
        ("The node was low on resource: memory.", Cause.EXECUTOR_PREEMPTED),
    ],
)
@pytest.mark.parametrize("state", ["RUNNING", "FAILED"])
def test_an_eviction_for_the_pods_own_use_of_disk_is_a_failure_of_its_settings(state, message, cause):
    status = look(state, driver=RUNNING, executors=[evicted(message)])
    assert status.cause == cause and (message in status.message) == (cause == Cause.DISK_FULL)


def test_a_driver_that_kubernetes_stopped_at_its_deadline_has_spent_the_budget():
    assert look("FAILED", driver=evicted("", "DeadlineExceeded")).cause == Cause.BUDGET_SPENT


DYNAMIC = merge(
    APPLICATION, {"executor": {"instances": None}, "dynamicAllocation": {"enabled": True, "maxExecutors": 9}}
)


def test_under_dynamic_allocation_a_wait_for_executors_ends_though_spark_replaces_their_pods():
    replaced = [pod("e1", 5, None, 500, waiting="Unschedulable"), pod("e2", 500, None, None, waiting="Unschedulable")]
    assert look("RUNNING", RUNNING, replaced, spec=DYNAMIC, now=550).cause is None
    assert look("RUNNING", RUNNING, replaced, spec=DYNAMIC, now=700).cause == Cause.EXECUTORS_UNSCHEDULABLE
    assert look("RUNNING", RUNNING, [], "is forbidden: exceeded quota: a", spec=DYNAMIC).cause == Cause.OVER_QUOTA


def production(*looks, spec=TWO_EXECUTORS):
    """Each look is a state, and what else differs from a healthy run's."""
    status = TrialStatus(launched_at=at(0))
    for state, facts in looks:
        assert not status.outcome
        attempts = facts.get("attempts", 1)
        application = {
            "metadata": {"generation": facts.get("generation", 1)},
            "spec": spec,
            "status": {
                "applicationState": {"state": state},
                "executionAttempts": attempts,
                "submissionID": str(attempts),
            },
        }
        driver = facts.get("driver", DRIVER if state == "COMPLETED" else pod("driver", 0, 300, None))
        seen = Snapshot(Kubeflow.state_of(application), driver, facts.get("executors", EXECUTORS), lambda: "", list)
        status = observe_production(status, seen, application_of(spec), at(5000))
    return status


def test_a_production_run_that_completes_has_not_failed_whatever_befell_it():
    lost, pending = [*EXECUTORS, pod("e", 1, 2, 3, ending="Preempted")], [EXECUTORS[0], pod("e", 310, None, None)]
    resumed = {"attempts": 2, "generation": 3}
    retries = merge(TWO_EXECUTORS, {"restartPolicy": {"type": "OnFailure"}})
    for status in (
        fewer := production(("RUNNING", {"executors": pending}), ("COMPLETED", {"executors": pending})),
        production(("RUNNING", {"executors": lost}), ("COMPLETED", {"executors": lost})),
        production(("RUNNING", {}), ("SUSPENDED", {"generation": 2}), ("RUNNING", resumed), ("COMPLETED", resumed)),
        production(("COMPLETED", resumed), spec=retries),
    ):
        assert (status.outcome, status.disturbed) == ("Succeeded", True)
    assert fewer.executors_started == 1 and production(("COMPLETED", {})).disturbed is None
    assert production(("RUNNING", {}), ("RUNNING", {"attempts": 2}), spec=retries).cause == Cause.JOB_ERROR
