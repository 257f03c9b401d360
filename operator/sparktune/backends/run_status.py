"""Works out a run's status from its launcher's state, its pods and its driver's log. It does no I/O."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from sparktune.api.trial import Cause, PodRecord, TrialStatus
from sparktune.backends import pods
from sparktune.backends.base import DYNAMIC_WAIT_SECONDS, RunState
from sparktune.spark.application import Application
from sparktune.spark.footprint import footprint
from sparktune.telemetry import logs
from sparktune.workloads.builtin import read_report

Ending = tuple[Cause | None, str | None]

_MOST_RECORDS = 1500
_MEMORY_ENDINGS = {"HeapFull": Cause.EXECUTOR_HEAP, "OOMKilled": Cause.EXECUTOR_OOM_KILLED}


@dataclass(frozen=True)
class Snapshot:
    state: RunState | None
    """It is None once the run has been deleted."""
    driver: PodRecord | None
    executors: list[PodRecord]
    driver_log: Callable[[], str]
    """The log and the warnings are fetched only when the run has ended or is stuck."""
    driver_warnings: Callable[[], list[str]]


def observe(
    before: TrialStatus, seen: Snapshot, app: Application, own_timer: bool, now: datetime, pending_seconds: float
) -> TrialStatus:
    """Returns the trial's status after one more snapshot. It has an outcome once nothing is left to wait for."""
    status = _progress(before, seen, app, now)
    state = seen.state
    ending: Ending | None
    if state is None:
        ending = Cause.DELETED, "Its run was deleted."
    elif before.submission_id and (
        status.submission_id != before.submission_id or (state.phase == "Queued" and status.driver)
    ):
        ending = Cause.DRIVER_PREEMPTED, "Its run was suspended or restarted by someone else."
    elif status.driver and status.driver.ending == "PastDeadline":
        ending = Cause.BUDGET_SPENT, "Kubernetes stopped it, to keep within the budget."
    elif state.ended:
        ending = _final(status, state, seen, app, own_timer)
    else:
        ending = None if state.phase == "Queued" else _stuck(status, seen, app, now, pending_seconds)
    return status.ended(*ending) if ending else status


def observe_production(before: TrialStatus, seen: Snapshot, app: Application, now: datetime) -> TrialStatus:
    """Returns a production run's status. Such a run is never stopped, so it is followed to its end."""
    status = _progress(before, seen, app, now)
    if (state := seen.state) is None:
        return status.ended(*_never_started(status) or (Cause.DELETED, None))
    if status.driver and (state.phase == "Queued" or status.driver.ending == "Preempted"):
        status.disturbed = True
    if state.retried and not status.disturbed:
        killed = Cause.DRIVER_OOM_KILLED if before.driver and before.driver.ending == "OOMKilled" else None
        return status.ended(killed or status.memory_loss or Cause.JOB_ERROR)
    if before.submission_id not in (None, status.submission_id) and not (state.restarted or status.disturbed):
        return status.ended(Cause.DRIVER_PREEMPTED, "An edit of its spec started it again.")
    if not state.ended:
        return status
    cause, message = _final(status, state, seen, app, own_timer=False)
    if state.phase == "Failed" or cause == Cause.DISK_FULL:
        return status.ended(Cause.JOB_ERROR if cause == Cause.UNKNOWN else cause, message)
    if not (status.driver and status.driver.started_at and status.driver.ended_at):
        return status.ended(cause, message)
    # It did its work. Only its time says little about its settings.
    status.disturbed = bool(cause or state.restarted or status.disturbed) or None
    status.executors_started = _started(status) if cause == Cause.FEWER_EXECUTORS else None
    return status.ended(None)


def _final(status: TrialStatus, state: RunState, seen: Snapshot, app: Application, own_timer: bool) -> Ending:
    log = seen.driver_log() if status.driver else ""
    # An evicted executor may be killed too, and Spark then suggests memory as the cause.
    evicted = _lost_executor_to_eviction(status) or _disk_full(status)
    if (loss := logs.memory_cause(log, failed=False)) and not evicted:
        status.memory_loss = status.memory_loss or loss[0]
    if found := _disk_full(status) or logs.disk_full(log):
        return found
    if state.phase == "Completed":
        return _completed(status, app, log, own_timer)
    return _failed(status, state, log)


def _progress(before: TrialStatus, seen: Snapshot, app: Application, now: datetime) -> TrialStatus:
    status = before.model_copy()
    status.submission_id = (seen.state and seen.state.submission_id) or before.submission_id
    status.driver = pods.updated(before.driver, seen.driver) if seen.driver else before.driver
    known = {pod.name: pod for pod in _carried_over(before.executors or [], seen, now)}
    for pod in seen.executors:
        known[pod.name] = pods.updated(known.get(pod.name), pod)
    executors = sorted(known.values(), key=lambda pod: (pod.created_at, len(pod.name), pod.name))
    status.executors = executors[:_MOST_RECORDS]
    losses = [_MEMORY_ENDINGS[pod.ending] for pod in executors if pod.ending in _MEMORY_ENDINGS]
    status.memory_loss = before.memory_loss or next(iter(losses), None)
    status.wall_seconds = round((now - (status.launched_at or now)).total_seconds(), 1)
    if driver := status.driver:
        end = min(driver.ended_at or now, now)
        wait = pods.waiting_seconds(executors[: app.initial_executors], end)
        if app.dynamic:
            wait = min(wait, DYNAMIC_WAIT_SECONDS)
        status.run_seconds = round(max(0.0, pods.running_seconds(driver, end) - wait), 1)
        size = footprint(app)
        executor_seconds = sum(pods.held_seconds(pod, end) for pod in executors)
        if driver.ended_at and not executors:
            # They came and went while the operator was down, so the most that they could have cost is charged.
            executor_seconds = size.executors * pods.running_seconds(driver, end)
        spent = size.driver.requests * pods.held_seconds(driver, end) + size.executor.requests * executor_seconds
        status.core_hours = round(spent.cores / 3600, 7)
        status.gib_hours = round(spent.memory_mib / 1024 / 3600, 7)
    return status


def _carried_over(earlier: list[PodRecord], seen: Snapshot, now: datetime) -> Iterator[PodRecord]:
    """Yields the earlier records, and closes those whose pods were deleted while the operator was down."""
    present = {pod.name for pod in seen.executors}
    for pod in earlier:
        if pod.ended_at or pod.name in present:
            yield pod
        elif pod.started_at:
            yield pod.model_copy(update={"ended_at": now})
        elif pod.waiting:
            yield pod.model_copy(update={"ended_at": now, "ending": "Unseen"})


def stop_ending(status: TrialStatus, app: Application, stop: tuple[Cause, str]) -> Ending:
    """A run that is slow because it lacks executors says nothing about its settings."""
    started, wanted = _started(status), app.initial_executors
    if stop[0] == Cause.CUT_OFF and started < wanted:
        return Cause.FEWER_EXECUTORS, f"Only {started} of {wanted} executors had come when it was stopped."
    return stop


def _completed(status: TrialStatus, app: Application, log: str, own_timer: bool) -> Ending:
    executors = status.executors or []
    if not (status.driver and status.driver.started_at and status.driver.ended_at):
        return Cause.UNKNOWN, "The driver's pod was gone before its run time could be read."
    # Dynamic allocation retires executors too, and the log words that the same way.
    if _lost_executor_to_eviction(status) or (not app.dynamic and logs.executor_preempted(log)):
        return Cause.EXECUTOR_PREEMPTED, "An executor was evicted, so the run's time means little."
    if any(pod.ending == "Unseen" for pod in executors):
        return Cause.UNKNOWN, "How long its executors waited is not known, since the operator was down."
    started, wanted = _started(status), app.initial_executors
    if started < wanted and (left_out := next((pod for pod in executors if not pod.started_at), None)):
        return Cause.FEWER_EXECUTORS, f"It ran on {started} of {wanted} executors. {left_out.message or ''}"
    if not app.dynamic and (refused := logs.set_up_cause(log)) and refused[0] == Cause.OVER_QUOTA:
        return Cause.FEWER_EXECUTORS, f"Some executors were refused: {refused[1]}"
    if not own_timer:
        status.seconds = max(status.run_seconds, 0.5)
    elif report := read_report(log):
        status.seconds, status.checksum = report.seconds, report.checksum
    else:
        return Cause.UNKNOWN, "The workload's result line was not in the driver's log."
    return None, None


def _failed(status: TrialStatus, state: RunState, log: str) -> Ending:
    driver, executors, error = status.driver, status.executors or [], state.message
    if state.failure == "TimedOut":
        return _never_started(status) or (Cause.SUBMISSION_FAILED, error)
    if state.failure == "Submission" or not (driver or state.failure):
        return logs.set_up_cause(error) or (Cause.SUBMISSION_FAILED, logs.error_line(error))
    if state.failure == "OOMKilled" or (driver and driver.ending == "OOMKilled"):
        return Cause.DRIVER_OOM_KILLED, "The driver outgrew its pod's memory."
    if (driver and driver.ending == "Preempted") or state.failure == "Evicted":
        return Cause.DRIVER_PREEMPTED, "The driver was evicted, or its node was lost."
    if _lost_executor_to_eviction(status) and not status.memory_loss:
        return Cause.EXECUTOR_PREEMPTED, "Executors were evicted, and the job gave up."
    if found := logs.memory_cause(log, failed=True):
        return status.memory_loss or found[0], found[1]
    if status.memory_loss:
        return status.memory_loss, "An executor ran out of memory."
    # Once executors run, the API's refusals are noise: a scale-up over quota, or a denied clean-up.
    if (found := logs.set_up_cause(log)) and (found[0] == Cause.INVALID_SETTING or not _started(status)):
        return found
    if state.failure == "Killed":
        return Cause.UNKNOWN, "The driver was killed, and not for its memory."
    if logs.worker_crashed(log) and not any(pod.ending for pod in executors):
        return Cause.UNKNOWN, "Python workers crashed, and their pods were gone before the cause was seen."
    if not log.strip():
        return Cause.UNKNOWN, f"The driver's log could not be read. {error}"
    return Cause.JOB_ERROR, logs.error_line(log)


def _stuck(status: TrialStatus, seen: Snapshot, app: Application, now: datetime, timeout: float) -> Ending | None:
    def overdue(since: datetime | None) -> bool:
        return since is not None and (now - since).total_seconds() > timeout

    driver = status.driver
    if driver is None:
        # A queue that has just let it go sets a state, and the submission follows.
        if not seen.state or seen.state.phase != "New" or not overdue(status.launched_at):
            return None
        return Cause.NOT_PICKED_UP, f"No Spark operator picked it up. {seen.state.message}"
    if not driver.started_at:
        return _not_started(driver, Cause.DRIVER_UNSCHEDULABLE, seen) if overdue(driver.created_at) else None
    if driver.ended_at:
        return None
    if found := _disk_full(status):
        return found
    if _lost_executor_to_eviction(status):
        return Cause.EXECUTOR_PREEMPTED, "An executor was evicted, so the rest of the run would measure nothing."
    executors = status.executors or []
    ran = [pod for pod in executors if pod.started_at]
    # Once it has begun, a job under dynamic allocation goes on with the executors that it gets.
    needed = 1 if app.dynamic and len(ran) >= app.initial_executors else app.initial_executors
    if sum(not pod.ended_at for pod in ran) >= needed:
        return None
    # Spark replaces a pod that has waited for ten minutes, so the waits of all since the last to start are added up.
    last_start = max(filter(None, (pod.started_at for pod in [driver, *ran])))
    waiting = [pod for pod in executors if not pod.started_at and (not pod.ended_at or pod.ended_at > last_start)]
    pending = next((pod for pod in waiting if not pod.ended_at), None)
    if pending and pods.waiting_seconds(waiting, now) > timeout:
        return _not_started(pending, Cause.EXECUTORS_UNSCHEDULABLE)
    # Executors that a quota refuses never become pods, and some releases of Spark try for ever.
    last_change = max(filter(None, [last_start, *(pod.ended_at for pod in ran)]))
    refused = logs.set_up_cause(seen.driver_log()) if overdue(last_change) else None
    return refused if refused and refused[0] == Cause.OVER_QUOTA else None


def _never_started(status: TrialStatus) -> Ending | None:
    """Returns why a run that its scheduler gave up on never started, if a pod was still waiting."""
    driver = status.driver
    if driver and driver.waiting and not driver.started_at:
        return _not_started(driver, Cause.DRIVER_UNSCHEDULABLE)
    pending = next((pod for pod in status.executors or [] if pod.waiting), None)
    return _not_started(pending, Cause.EXECUTORS_UNSCHEDULABLE) if pending and not _started(status) else None


def _disk_full(status: TrialStatus) -> Ending | None:
    for pod in [status.driver, *(status.executors or [])]:
        if pod and pod.ending == "DiskFull":
            return Cause.DISK_FULL, f"Pod {pod.name} was evicted for its use of disk. {pod.message}"
    return None


def _not_started(pod: PodRecord, unschedulable: Cause, seen: Snapshot | None = None) -> Ending:
    if pod.waiting:
        causes = {"Unschedulable": unschedulable, "Image": Cause.IMAGE_MISSING, "Volume": Cause.VOLUME_MISSING}
        return causes[pod.waiting], pod.message
    # Every healthy driver briefly fails to mount the ConfigMaps that Spark makes after it.
    mounts = [w for w in (seen.driver_warnings() if seen else []) if "volume" in w.lower() and "-conf-map" not in w]
    if mounts:
        return Cause.VOLUME_MISSING, mounts[-1]
    return unschedulable, f"Pod {pod.name} did not start in time."


def _started(status: TrialStatus) -> int:
    return sum(pod.started_at is not None for pod in status.executors or [])


def _lost_executor_to_eviction(status: TrialStatus) -> bool:
    return any(pod.ending == "Preempted" for pod in status.executors or [])
