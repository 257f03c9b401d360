"""Finds the cause of a failure in a driver's log, because the exit code does not show it."""

import re

from sparktune.api.trial import Cause

_IN_A_TASK = r"(Lost task|most recent failure|Exception in task).*"
_OUT_OF_HEAP = r"OutOfMemoryError|SparkOutOfMemory|UNABLE_TO_ACQUIRE_MEMORY|GC overhead limit"
_OFF_HEAP = (
    r"OutOfMemoryException|OutOfDirectMemoryError|Not enough spark off-heap|[Dd]irect buffer memory"
    r"|Resources exhausted|Additional allocation failed|std::bad_alloc"
)
_EXECUTOR_MEMORY = {
    Cause.EXECUTOR_OFF_HEAP: rf"{_IN_A_TASK}({_OFF_HEAP})",
    Cause.EXECUTOR_HEAP: rf"{_IN_A_TASK}({_OUT_OF_HEAP})|exit(ed with)? code:? 52\b",
    Cause.EXECUTOR_OOM_KILLED: r"OOMKilled|exit code 137 \(SIGKILL, possible container OOM|Lost task.*\bMemoryError",
}
_DRIVER_MEMORY = {Cause.DRIVER_HEAP: rf"{_OUT_OF_HEAP}|OutOfDirectMemoryError|Not enough memory to build and broadcast"}
_SET_UP = {
    Cause.OVER_QUOTA: r"(exceeded|failed) quota|(maximum|minimum) \w+ usage per (Container|Pod)",
    Cause.SERVICE_ACCOUNT: r"error looking up service account|forbidden: User .system:serviceaccount",
    Cause.INVALID_SETTING: (
        r"(IllegalArgument|NumberFormat)Exception: .*(?<![\w.])spark\.\w+\."
        r"|INVALID_CONF_VALUE|memory must be a positive number"
    ),
}
_PREEMPTED = r"was deleted by a user or the framework|brief reason: (Evicted|Preempt|Shutdown|Terminat)"
_ERROR_LINE = re.compile(r"^(?!\s|Caused by|\d\d/).*(Exception|Error)\b.*|^Error: .*", re.MULTILINE)


def memory_cause(log: str, failed: bool) -> tuple[Cause, str] | None:
    """If the run completed, only a lost task or executor counts, because the job's own output may say anything."""
    return _first(log, _EXECUTOR_MEMORY | _DRIVER_MEMORY if failed else _EXECUTOR_MEMORY)


def set_up_cause(log: str) -> tuple[Cause, str] | None:
    return _first(log, _SET_UP)


def disk_full(log: str) -> tuple[Cause, str] | None:
    return _first(log, {Cause.DISK_FULL: f"{_IN_A_TASK}No space left on device"})


def ran_tasks(log: str) -> bool:
    return bool(re.search(r'TaskSetManager: (Starting|Finished) task|"logger": ?"TaskSetManager"', log))


def executor_preempted(log: str) -> bool:
    return bool(re.search(_PREEMPTED, log))


def worker_crashed(log: str) -> bool:
    return "Python worker exited unexpectedly" in log


def error_line(log: str) -> str:
    """Returns the last uncaught error, or the last line if there is none."""
    matches = list(_ERROR_LINE.finditer(log))
    return matches[-1][0].lstrip(": ") if matches else log.strip().rpartition("\n")[2]


def _first(log: str, patterns: dict[Cause, str]) -> tuple[Cause, str] | None:
    for cause, pattern in patterns.items():
        if match := re.search(pattern, log):
            start = log.rfind("\n", 0, match.start()) + 1
            line = log[start:].partition("\n")[0]
            # The Kubernetes client wraps the API's own message in a long preamble and epilogue.
            return cause, line.split("Message: ", 1)[-1].partition(" Received status:")[0].lstrip(": ")
    return None
