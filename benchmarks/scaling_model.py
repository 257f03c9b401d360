"""The stage model, for a script that scores predictions of a job's time at other executor counts.

usage: scaling.py --model benchmarks/scaling_model.py:model
"""

from collections import defaultdict
from functools import cache
from pathlib import Path

from sparktune.analysis.model.contention import ClusterEvidence
from sparktune.analysis.model.stage_model import Run, StageModel
from sparktune.analysis.observed import application_of
from sparktune.spark.catalogue import INSTANCES
from sparktune.spark.edits import with_settings
from sparktune.telemetry.event_log import read_path


@cache
def _run(log: Path) -> Run:
    profile = read_path(str(log))
    return profile, application_of(profile)


class model:
    def __init__(self, history: list[Path]) -> None:
        jobs = defaultdict(list)
        for run in map(_run, history):
            jobs[run[0].run.name].append(run)
        self._cluster = sum((StageModel(runs).evidence() for runs in jobs.values()), ClusterEvidence())

    def predict(self, logs: list[Path], executors: int) -> tuple[float, float, float]:
        job = StageModel(list(map(_run, logs)), self._cluster)
        predicted = job.predict(with_settings(job.latest.app, {INSTANCES: str(executors)}))
        return predicted.low, predicted.seconds, predicted.high
