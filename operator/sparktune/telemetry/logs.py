"""Finds the cause of a failure in a driver's log, because the exit code does not show it."""

import re

from sparktune.api.trial import Cause

_OUT_OF_HEAP = r"OutOfMemoryError|SparkOutOfMemory|UNABLE_TO_ACQUIRE_MEMORY|GC overhead limit"
_EXECUTOR_HEAP = re.compile(
    rf"(Lost task|most recent failure|Exception in task).*({_OUT_OF_HEAP})|exit(ed with)? code:? 52\b"
)
_EXECUTOR_KILLED = re.compile(r"OOMKilled|exit code 137 \(SIGKILL, possible container OOM|Lost task.*\bMemoryError")
_OFF_HEAP = (
    r"OutOfMemoryException|OutOfDirectMemoryError|Not enough spark off-heap|[Dd]irect buffer memory"
    r"|Resources exhausted|Additional allocation failed|std::bad_alloc"
)
_EXECUTOR_OFF_HEAP = re.compile(rf"(Lost task|most recent failure|Exception in task).*({_OFF_HEAP})")
_DISK_FULL = re.compile(r"(Lost task|most recent failure|Exception in task).*No space left on device")
_TASK_EVENT = re.compile(r"TaskSetManager: (Starting|Finished) task|\"logger\": ?\"TaskSetManager\"")
_DRIVER_HEAP = re.compile(rf"{_OUT_OF_HEAP}|OutOfDirectMemoryError|Not enough memory to build and broadcast")
_EXECUTOR_PREEMPTED = re.compile(
    r"was deleted by a user or the framework|brief reason: (Evicted|Preempt|Shutdown|Terminat)"
)
_WORKER_CRASHED = re.compile(r"Python worker exited unexpectedly")
_SET_UP = {
    Cause.OVER_QUOTA: re.compile(r"(exceeded|failed) quota|(maximum|minimum) \w+ usage per (Container|Pod)"),
    Cause.SERVICE_ACCOUNT: re.compile(r"error looking up service account|forbidden: User .system:serviceaccount"),
    Cause.INVALID_SETTING: re.compile(
        r"(IllegalArgument|NumberFormat)Exception: .*(?<![\w.])spark\.\w+\."
        r"|INVALID_CONF_VALUE|memory must be a positive number"
    ),
}
_ERROR_LINE = re.compile(r"^(?!\s|Caused by|\d\d/).*(Exception|Error)\b.*|^Error: .*", re.MULTILINE)


def memory_cause(log: str, failed: bool) -> tuple[Cause, str] | None:
    """If the run completed, only a lost task or executor counts, because the job's own output may say anything."""
    patterns = {
        Cause.EXECUTOR_OFF_HEAP: _EXECUTOR_OFF_HEAP,
        Cause.EXECUTOR_HEAP: _EXECUTOR_HEAP,
        Cause.EXECUTOR_OOM_KILLED: _EXECUTOR_KILLED,
    }
    return _first(log, patterns | ({Cause.DRIVER_HEAP: _DRIVER_HEAP} if failed else {}))


def set_up_cause(log: str) -> tuple[Cause, str] | None:
    return _first(log, _SET_UP)


def disk_full(log: str) -> tuple[Cause, str] | None:
    return _first(log, {Cause.DISK_FULL: _DISK_FULL})


def ran_tasks(log: str) -> bool:
    return bool(_TASK_EVENT.search(log))


def executor_preempted(log: str) -> bool:
    return bool(_EXECUTOR_PREEMPTED.search(log))


def worker_crashed(log: str) -> bool:
    return bool(_WORKER_CRASHED.search(log))


def error_line(log: str) -> str:
    """The last uncaught error, or the last line if there is none."""
    matches = list(_ERROR_LINE.finditer(log))
    return matches[-1][0].lstrip(": ") if matches else log.strip().rpartition("\n")[2]


def _first(log: str, patterns: dict[Cause, re.Pattern[str]]) -> tuple[Cause, str] | None:
    for cause, pattern in patterns.items():
        if match := pattern.search(log):
            start = log.rfind("\n", 0, match.start()) + 1
            line = log[start:].partition("\n")[0]
            # The Kubernetes client wraps the API's own message in a long preamble and epilogue.
            return cause, line.split("Message: ", 1)[-1].partition(" Received status:")[0].lstrip(": ")
    return None
