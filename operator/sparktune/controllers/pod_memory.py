"""What the watch saw of each job's pods. A failed executor is gone before the next pass could list it."""

import threading
from collections import defaultdict

from sparktune.api.base import JOB_UID_LABEL, TRIAL_LABEL
from sparktune.api.trial import PodRecord
from sparktune.controllers.job import now
from sparktune.runners import pods
from sparktune.spark.application import Json

Sightings = dict[tuple[str, str, str], PodRecord]
"""By trial, role and pod name."""


class PodMemory:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: dict[str, Sightings] = defaultdict(dict)

    def note(self, pod: Json, gone: bool = False) -> None:
        labels, record = pod["metadata"]["labels"], pods.record(pod, now() if gone else None)
        key = labels.get(TRIAL_LABEL, ""), labels.get("spark-role", ""), record.name
        with self._lock:
            seen = self._seen[labels[JOB_UID_LABEL]]
            seen[key] = pods.updated(seen.get(key), record)

    def recall(self, job_uid: str, trial: str, role: str) -> list[PodRecord]:
        with self._lock:
            return [record for key, record in self._seen.get(job_uid, {}).items() if key[:2] == (trial, role)]

    def forget(self, job_uid: str, but: set[str]) -> None:
        with self._lock:
            if kept := {key: record for key, record in self._seen.pop(job_uid, {}).items() if key[0] in but}:
                self._seen[job_uid] = kept
