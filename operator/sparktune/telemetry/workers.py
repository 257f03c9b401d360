"""Runs work on all cores."""

import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from multiprocessing import resource_tracker
from typing import ParamSpec, TypeVar

import loky

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

_START_SECONDS = 0.3
"""Starting the worker processes takes about this long."""
_WAITING_CALLS = 4
_IDLE_SECONDS = 60
"""An idle worker ends after this long, so that none outlives a parent that was killed."""


class WorkerPool(Executor):
    """Runs calls in the caller's own process until `start` is called or they have taken as long as starting would.

    loky starts workers without forking, which fsspec's asynchronous stores do not survive. It respects CPU affinity and
    cgroup quotas, and replaces a pool in which a worker has died.
    """

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._seconds_left = _START_SECONDS
        self._processes: loky.ProcessPoolExecutor | None = None

    def start(self) -> None:
        self._seconds_left = 0

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        # The caller's future cannot be cancelled: loky prints a traceback if it meets a cancelled one as it shuts down.
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        if self._seconds_left > 0:
            started = time.monotonic()
            _settle(future, partial(fn, *args, **kwargs))
            self._seconds_left -= time.monotonic() - started
            return future
        with _interrupts_deferred():
            environment = {"OMP_NUM_THREADS": "1"}
            self._processes = loky.get_reusable_executor(self.workers, timeout=_IDLE_SECONDS, env=environment)
            self._processes.submit(fn, *args, **kwargs).add_done_callback(partial(_pass_on, future))
        return future

    def submit_ahead(self, function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[tuple[Item, Future[T]]]:
        """Yields futures in order. Unlike `map`, it takes an item only when there is room for it."""
        pending: deque[tuple[Item, Future[T]]] = deque()
        for item in items:
            pending.append((item, self.submit(function, item)))
            while pending and (len(pending) >= 2 * self.workers + _WAITING_CALLS or pending[0][1].done()):
                yield pending.popleft()
        yield from pending

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._processes:
            self._processes.shutdown(wait, kill_workers=cancel_futures)


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Ctrl-C reaches every process of the terminal. Workers that start here inherit a mask against it."""
    resource_tracker.ensure_running()  # Starting it would clear the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _settle(future: Future[T], call: Callable[[], T]) -> None:
    try:
        future.set_result(call())
    except Exception as error:
        future.set_exception(error)


def _pass_on(future: Future[T], done: Future[T]) -> None:
    if error := done.exception():
        future.set_exception(error)
    else:
        future.set_result(done.result())


@contextmanager
def worker_pool(workers: int | None = None) -> Iterator[WorkerPool]:
    """Work that is unfinished when the block ends, as after Ctrl-C, is abandoned."""
    pool = WorkerPool(workers or loky.cpu_count())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
