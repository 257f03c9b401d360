"""Follows a run's executors: when they lived, how many tasks they could run at once, and why they ended."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from sparktune.spark.profile import ExecutorTotals
from sparktune.telemetry.event_schema import ResourceProfileAdded, amount

_GIVEN_BACK = re.compile(
    r"killed by (the )?driver|explicit termination request|scale down|autoscal|downsiz|Finished decommissioning"
    r"|Driver commanded a shutdown|exited with (exit )?code 0\b",
    re.IGNORECASE,
)
_KILLED_FOR_MEMORY = re.compile(
    r"(code|status)( is)?:? 137\b|OOMKilled|exceeding (\w+ )?memory limits|beyond (the )?\S+ memory limit",
    re.IGNORECASE,
)
# Spark's executors exit with 52 after an OutOfMemoryError.
_HEAP_ERROR = re.compile(r"(code|status)( is)?:? 52\b|OutOfMemoryError", re.IGNORECASE)


@dataclass(slots=True)
class Executor:
    added: float
    cores: int
    resource_profile: int = 0
    removed: float | None = None
    given_back: bool = False
    killed_for_memory: bool = False
    heap_error: bool = False

    def explain(self, reason: str) -> None:
        """Notes why it ended. Spark may give several reasons, of which the first is often only a lost connection."""
        self.given_back |= bool(_GIVEN_BACK.search(reason))
        self.killed_for_memory |= bool(_KILLED_FOR_MEMORY.search(reason))
        self.heap_error |= bool(_HEAP_ERROR.search(reason))

    def slots(self, conf: Mapping[str, str], profiles: Mapping[int, ResourceProfileAdded]) -> int:
        """Returns how many tasks it can run at once. Its scarcest resource decides."""
        needs, has = {"cpus": amount(conf.get("spark.task.cpus")) or 1}, {}
        if profile := profiles.get(self.resource_profile):
            needs |= {name: each.amount for name, each in profile.task_resource_requests.items() if each.amount}
            has = {name: each.amount for name, each in profile.executor_resource_requests.items()}
        has["cpus"] = self.cores
        return int(min(2**31, *(has[name] / need + 1e-9 for name, need in needs.items() if name in has)))


def totals(executors: list[Executor], end: float, task_heap_errors: int = 0) -> ExecutorTotals:
    """`end` is the end of the run. Executors that are alive then are seldom logged as removed."""
    lives = [max(0, min(end, each.removed or end) - each.added) for each in executors]
    lost = [each for each in executors if each.removed and each.removed <= end and not each.given_back]
    changes = [(each.added, 1) for each in executors] + [(each.removed, -1) for each in executors if each.removed]
    alive = most = 0
    for _, change in sorted(changes):
        alive += change
        most = max(most, alive)
    return ExecutorTotals(
        time=sum(lives),
        core_time=sum(life * each.cores for life, each in zip(lives, executors, strict=True)),
        cores=Counter(each.cores for each in executors).most_common(1)[0][0] if executors else 0,
        most=most,
        lost=len(lost),
        killed_for_memory=sum(each.killed_for_memory for each in lost),
        heap_errors=task_heap_errors + sum(each.heap_error for each in lost),
    )
