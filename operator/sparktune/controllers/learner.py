"""Learning, in a process of its own so that the operator stays live. No reconciler waits for it."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import lru_cache
from typing import Any, TypeVar

from sparktune.api.model import Weights
from sparktune.errors import UserError
from sparktune.imports import importing
from sparktune.search.experience import ExperienceStore
from sparktune.search.strategy import Suggestion, SuggestionRequest, load_strategy

log = logging.getLogger(__name__)
T = TypeVar("T")

_LONGEST_ANSWER_SECONDS = 600


class SuggestionPending(Exception):
    """The learner has been asked. Whoever asked is woken once it has answered, and asks again."""


class Learner:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pool: ProcessPoolExecutor | None = None

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        with self._lock:
            pool = self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start)
        try:
            return pool.submit(_in_time, function, *arguments)
        except BrokenProcessPool:
            self.close()
            return self.submit(function, *arguments)

    def warm_up(self) -> None:
        """It takes seconds to start, which a run that is under way can hide."""
        if not self._pool:
            self.submit(int)

    def close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(cancel_futures=True)


class LearnerRequest:
    """Holds one reconciler's latest request to the learner."""

    def __init__(self, learner: Learner, wake: Callable[[], object]) -> None:
        self._learner, self._wake = learner, wake
        self._asked: tuple[object, Future[Any]] | None = None

    def answer(self, key: object, function: Callable[..., T], arguments: Callable[[], tuple[object, ...]]) -> T:
        """`key` stands for all that the answer depends on. It raises SuggestionPending until there is one."""
        if not self._asked or self._asked[0] != (function, key):
            self._asked = (function, key), self._learner.submit(function, *arguments())
            self._asked[1].add_done_callback(lambda _: self._wake())
        future: Future[T] = self._asked[1]
        if not future.done():
            raise SuggestionPending
        if error := future.exception():
            self._asked = None
            log.error("the learner failed, and will be asked again", exc_info=error)
            cause = (
                "its process died, perhaps of too little memory"
                if isinstance(error, BrokenProcessPool)
                else type(error).__name__
            )
            raise UserError("LearnerFailed", f"the learner failed ({cause}): the operator's log has the details")
        return future.result()


def _in_time(function: Callable[..., T], *arguments: object) -> T:
    """All jobs share the process, so one question that hangs must not hold it for good."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_LONGEST_ANSWER_SECONDS)
    try:
        return function(*arguments)
    finally:
        signal.alarm(0)


def _start() -> None:
    def end_with_parent() -> None:
        """Otherwise an operator that is killed leaves its learner behind."""
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    with importing():
        load_strategy("auto", ExperienceStore())


@lru_cache(maxsize=16)
def _experience(model: str) -> ExperienceStore:
    return ExperienceStore.parse(model)


# These run in the learner's process. `model` is a model's spec in JSON.
def suggest(strategy: str, request: SuggestionRequest, model: str) -> Suggestion | None:
    return load_strategy(strategy, _experience(model).prior_for(request)).suggest(request)


def weights(strategy: str, request: SuggestionRequest, model: str, job_uid: str) -> Weights | None:
    return load_strategy(strategy, _experience(model).prior_for(request)).weights(request, job_uid)
