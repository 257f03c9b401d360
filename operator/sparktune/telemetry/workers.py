"""Runs work on all cores."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import resource_tracker
from typing import ParamSpec, TypeVar, cast

import loky

from sparktune.imports import BLAS_THREADS
from sparktune.spark.units import MIB

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

_START_SECONDS = 0.3
"""Starting the worker processes takes about this long."""
_WAITING_CALLS = 4
_IDLE_SECONDS = 60
"""An idle worker ends after this long, so that none outlives a parent that was killed."""
_REUSED_BYTES = 16 * MIB


class WorkerPool(Executor):
    """Runs calls in the caller's own process until `start` is called or they have taken as long as starting would.

    Forked workers need not import anything, so they start at once. Where forking is not safe, and after a worker has
    died, loky starts fresh interpreters. It respects CPU affinity and cgroup quotas.
    """

    def __init__(self, workers: int, may_fork: bool = False) -> None:
        """`may_fork` promises that the calls use no connection of this process, as fsspec's remote stores would."""
        self.workers = workers
        self._may_fork = may_fork
        self._forked: loky.ProcessPoolExecutor | None = None
        self._seconds_left = _START_SECONDS
        self._spawned: loky.ProcessPoolExecutor | None = None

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
        self._send(partial(fn, *args, **kwargs)).add_done_callback(partial(_pass_on, future))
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
        for processes in filter(None, (self._forked, self._spawned)):
            processes.shutdown(wait, kill_workers=cancel_futures)

    def _send(self, call: Callable[[], T]) -> Future[T]:
        if self._may_fork and not self._forked and _can_fork():
            context = multiprocessing.get_context("fork")
            self._forked = loky.ProcessPoolExecutor(self.workers, context=context, initializer=_prepare_forked)
        if self._forked:
            with _interrupts_deferred(), suppress(BrokenExecutor):
                return cast("Future[T]", self._forked.submit(call))
        resource_tracker.ensure_running()  # Starting it would clear the mask against interrupts.
        with _interrupts_deferred():
            self._spawned = loky.get_reusable_executor(
                self.workers, timeout=_IDLE_SECONDS, initializer=_prepare, env={BLAS_THREADS: "1"}
            )
            return cast("Future[T]", self._spawned.submit(call))


def _can_fork() -> bool:
    """The system libraries of macOS do not survive a fork, and nor does a lock that another thread holds."""
    return sys.platform == "linux" and threading.active_count() == 1


def _prepare() -> None:
    # The collector need not look at modules, and in a forked worker it would copy every page that it looks at.
    gc.freeze()
    # Once glibc has freed a block, it reuses the memory of smaller ones. Until then, each log faults in new pages.
    bytes(_REUSED_BYTES)


def _prepare_forked() -> None:
    _prepare()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Forked workers have no idle timeout, because loky would fork their replacements while its threads run."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Ctrl-C reaches every process of the terminal. Workers that start here inherit a mask against it."""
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
def worker_pool(workers: int | None = None, may_fork: bool = False) -> Iterator[WorkerPool]:
    """Work that is unfinished when the block ends, as after Ctrl-C, is abandoned."""
    pool = WorkerPool(workers or loky.cpu_count(), may_fork)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
