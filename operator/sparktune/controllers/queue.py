"""Runs passes on threads: never two at once for one job, and never one job's in another's way."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sparktune.controllers import metrics

Key = tuple[str, str]
"""A job's namespace and name."""

log = logging.getLogger(__name__)
_THREADS = 16
_LONGEST_BACKOFF_SECONDS = 10
_STUCK_SECONDS = 900


class WorkQueue:
    def __init__(self, reconcile: Callable[[str, str], float | None]) -> None:
        self._reconcile = reconcile
        self._threads = ThreadPoolExecutor(_THREADS, "reconcile")
        self._wakes: dict[Key, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._busy_since: dict[Key, float] = {}

    def wake(self, key: Key) -> None:
        if key not in self._wakes:
            self._wakes[key] = asyncio.Event()
            task = asyncio.create_task(self._follow(key))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._wakes[key].set()

    def check_live(self) -> int:
        """How many jobs are being followed. Raises if a pass has hung."""
        if any(time.monotonic() - since > _STUCK_SECONDS for since in self._busy_since.values()):
            raise TimeoutError("a pass over a job has hung")
        return len(self._wakes)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)

    async def _follow(self, key: Key) -> None:
        wake, failures = self._wakes[key], 0
        while True:
            wake.clear()
            self._busy_since[key] = time.monotonic()
            try:
                with metrics.RECONCILE_SECONDS.time():
                    delay = await asyncio.get_running_loop().run_in_executor(self._threads, self._reconcile, *key)
                failures = 0
            except Exception:
                log.exception("%s/%s will be retried", *key)
                metrics.RECONCILE_ERRORS.inc()
                failures += 1
                delay = min(_LONGEST_BACKOFF_SECONDS, 0.25 * 2 ** min(failures, 8))
            finally:
                del self._busy_since[key]
            if delay is None and not wake.is_set():
                del self._wakes[key]
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), delay)
