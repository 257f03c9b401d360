"""The cap on trials that run at once. A job keeps its slot between trials, so that its pairs of runs stay close."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable


class Slots:
    def __init__(self, most: int, running: Callable[[], Iterable[str]]) -> None:
        """`running` gives the job of each trial that an earlier operator left running. With 0 there is no cap."""
        self._most, self._running = most, running
        self._lock = threading.Lock()
        self._held: Counter[str] | None = None
        self._waiting: dict[str, None] = {}

    def take(self, job: str, count: int) -> int:
        """Returns 0 once the job holds `count` slots, and until then its place in the line."""
        if not self._most:
            return 0
        with self._lock:
            if self._held is None:
                self._held = Counter(self._running())
            if self._held[job] < count:
                line = list(self._waiting)
                ahead = line.index(job) if job in line else len(line)
                if self._held.total() - self._held[job] + count + ahead > self._most:
                    if not self._held[job]:
                        self._waiting[job] = None
                    return ahead + 1
            self._waiting.pop(job, None)
            self._held[job] = count
            return 0

    def release(self, job: str) -> None:
        with self._lock:
            self._waiting.pop(job, None)
            if self._held:
                del self._held[job]
