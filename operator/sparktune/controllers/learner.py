"""Learning, in a process of its own so that the operator stays live, and the models that it learns from."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import ParamSpec, TypeVar

from sparktune.api.model import Weights
from sparktune.api.trial import NodeLoad
from sparktune.controllers import models
from sparktune.controllers.job import Job
from sparktune.errors import Refusal
from sparktune.learning.experience import Memory, runs_of
from sparktune.study.exploration import Proposal
from sparktune.study.history import Study

P = ParamSpec("P")
T = TypeVar("T")


class Learner:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pool: ProcessPoolExecutor | None = None

    def propose(self, job: Job, study: Study, load: NodeLoad | None) -> Proposal | None:
        return self._call(_propose, study, prior(job, study), load)

    def remember(self, job: Job, study: Study) -> None:
        if not runs_of(study):
            return
        weights = self._call(_final_weights, study, prior(job, study), job.uid)
        # A damaged model is left for its owner to restore, and `prior` has set the condition.
        with suppress(Refusal):
            models.add(job.cluster, job.namespace, job.spec.model, runs_of(study), weights)

    def close(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(cancel_futures=True)

    def _call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self._lock:
            pool = self._pool = self._pool or ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn"), _end_with_parent
            )
        try:
            return pool.submit(function, *args, **kwargs).result()
        except BrokenProcessPool:
            self.close()
            raise


def prior(job: Job, study: Study) -> Memory:
    """A model that cannot be read costs the job its head start, and nothing more."""
    try:
        memory = (models.read(job.cluster, job.namespace, job.spec.model) or Memory()).prior_for(study)
    except Refusal as refusal:
        job.set_condition("ModelUsable", False, refusal.reason, f"Tuning without {job.spec.model}: {refusal}")
        return Memory()
    job.set_condition(
        "ModelUsable", True, "ModelRead", f"{job.spec.model} has {len(memory.runs)} runs of other tunings"
    )
    return memory


def _end_with_parent() -> None:
    """Otherwise an operator that is killed leaves its learner behind."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


# These two import late, so that only the learner's process loads torch.
def _propose(study: Study, memory: Memory, load: NodeLoad | None) -> Proposal | None:
    from sparktune.learning.strategies import propose

    return propose(study, memory, load)


def _final_weights(study: Study, memory: Memory, job_uid: str) -> Weights | None:
    from sparktune.learning.agent import final_weights

    return final_weights(study, memory, job_uid)
