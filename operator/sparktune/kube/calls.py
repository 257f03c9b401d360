"""Lets a reconciler ask something slow without waiting for it."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class Pending(Exception):
    """The answer has not come. Whoever asked is woken when it does, and asks again."""


class Call(Generic[T]):
    def __init__(self, future: Future[T], timeout_seconds: float, wake: Callable[[], object]) -> None:
        self._future, self._deadline = future, time.monotonic() + timeout_seconds
        self._timed_out, self._wake = False, wake
        self.answered_at = math.inf
        future.add_done_callback(self._answered)

    def _answered(self, future: Future[T]) -> None:
        if not future.cancelled():
            self.answered_at = time.monotonic()
            self._wake()

    @property
    def ended(self) -> bool:
        return self._timed_out or self._future.done()

    def result(self) -> T:
        """Raises Pending until there is an answer, and TimeoutError once it is too late for one."""
        if not self._future.done() and time.monotonic() > self._deadline:
            self.give_up()
        if self._timed_out:
            raise TimeoutError
        if not self._future.done():
            raise Pending
        return self._future.result()

    def give_up(self) -> None:
        """A call that has not begun is not made. One that has begun keeps its thread until it ends."""
        if not self._future.done():
            self._timed_out = True
            self._future.cancel()
