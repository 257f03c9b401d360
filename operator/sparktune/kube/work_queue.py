"""Runs reconcilers on a pool of threads. It never runs one twice at once."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from prometheus_client import Counter, Histogram

from sparktune.kube.client import Conflict

log = logging.getLogger(__name__)
RECONCILE_SECONDS = Histogram("sparktune_reconcile_seconds", "Time taken to reconcile one job or policy.")
RECONCILE_ERRORS = Counter("sparktune_reconcile_errors", "Reconciles that ended in an error and will be retried.")
_THREADS = 16
_BACKLOG_THREADS = 2
_MAX_BACKOFF_SECONDS = 10
_STUCK_SECONDS = 900


class Reconciler(Protocol):
    namespace: str
    name: str

    def reconcile(self) -> float | None:
        """Returns the seconds until the next reconcile, or None to wait for a change."""


class WorkQueue:
    """It may be woken from any thread. Nothing is reconciled before `start`."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(_THREADS, "reconcile")
        self._started = asyncio.Event()
        self._wakes: dict[Reconciler, asyncio.Event] = {}
        self._tasks: dict[Reconciler, asyncio.Task[None]] = {}
        self._busy_since: dict[Reconciler, float] = {}
        self._delayed: set[Reconciler] = set()
        self._backlog, self._rechecks = asyncio.Queue[Reconciler](), asyncio.Queue[Reconciler]()
        self._reconciled: dict[Reconciler, asyncio.Event] = {}
        """Each is set when the reconciler's next reconcile ends."""
        queues = [self._backlog] * _BACKLOG_THREADS + [self._rechecks]
        self._workers = [asyncio.create_task(self._work_off(queue)) for queue in queues]

    def start(self) -> None:
        self._loop.call_soon_threadsafe(self._started.set)

    def wake(self, reconciler: Reconciler) -> None:
        self._loop.call_soon_threadsafe(self._wake, reconciler)

    def wake_after(self, reconciler: Reconciler, seconds: float) -> None:
        """Until then, further calls for the same reconciler add nothing."""

        def wake() -> None:
            self._delayed.discard(reconciler)
            self._wake(reconciler)

        if reconciler not in self._delayed:
            self._delayed.add(reconciler)
            self._loop.call_soon_threadsafe(self._loop.call_later, seconds, wake)

    def wake_in_turn(self, reconciler: Reconciler) -> None:
        """This is for waking thousands at once. They take only a few threads, so that news need not wait for them."""
        self._loop.call_soon_threadsafe(self._backlog.put_nowait, reconciler)

    def recheck(self, reconciler: Reconciler) -> None:
        """This is for reconciles that should change nothing. They run one at a time, and hold up no backlog."""
        self._loop.call_soon_threadsafe(self._rechecks.put_nowait, reconciler)

    def check_live(self) -> int:
        """Returns how many reconcilers are active. Raises if one has hung."""
        if any(time.monotonic() - since > _STUCK_SECONDS for since in list(self._busy_since.values())):
            raise TimeoutError("a reconcile has hung")
        return len(self._wakes)

    async def close(self) -> None:
        for task in (*self._workers, *self._tasks.values()):
            task.cancel()
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)

    def _wake(self, reconciler: Reconciler) -> None:
        if reconciler not in self._wakes:
            self._wakes[reconciler] = asyncio.Event()
            self._tasks[reconciler] = asyncio.create_task(self._keep_reconciling(reconciler))
        self._wakes[reconciler].set()

    async def _work_off(self, queue: asyncio.Queue[Reconciler]) -> None:
        while True:
            self._wake(reconciler := await queue.get())
            await self._reconciled.setdefault(reconciler, asyncio.Event()).wait()

    async def _keep_reconciling(self, reconciler: Reconciler) -> None:
        wake, failures = self._wakes[reconciler], 0
        await self._started.wait()
        while True:
            wake.clear()
            try:
                delay = await self._run(reconciler)
                failures = 0
            except Exception as error:
                if not isinstance(error, Conflict):
                    about = {"namespace": reconciler.namespace, "object": reconciler.name}
                    log.exception("the reconcile will be retried", extra=about)
                    RECONCILE_ERRORS.inc()
                failures += 1
                # Events do not cut this short, or a server that asks for less traffic would get none of it.
                await asyncio.sleep(min(_MAX_BACKOFF_SECONDS, 0.1 * 2 ** min(failures, 8)))
                continue
            if delay is None and not wake.is_set():
                del self._wakes[reconciler], self._tasks[reconciler]
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), delay)

    async def _run(self, reconciler: Reconciler) -> float | None:
        reconciled = self._reconciled.pop(reconciler, None)
        try:
            return await self._loop.run_in_executor(self._threads, self._reconcile, reconciler)
        finally:
            if reconciled:
                reconciled.set()

    def _reconcile(self, reconciler: Reconciler) -> float | None:
        self._busy_since[reconciler] = time.monotonic()
        try:
            with RECONCILE_SECONDS.time():
                return reconciler.reconcile()
        finally:
            del self._busy_since[reconciler]
