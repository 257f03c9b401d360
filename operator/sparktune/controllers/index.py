"""Says to which job, policy or run each watched object belongs."""

from collections.abc import Iterator

from sparktune.api.base import JOB_UID_LABEL, POLICY_UID_LABEL, TRIAL_LABEL
from sparktune.backends import registry, spark_submit
from sparktune.controllers.kinds import HISTORY, JOB
from sparktune.controllers.policy import selection
from sparktune.controllers.webhook.decisions import Decisions
from sparktune.kube.cache import IndexKey
from sparktune.kube.client import POD, Kind
from sparktune.spark.documents import Json

PODS = "pods"
"""This owns each run's pods, under the label selector that finds them."""
TUNINGS = "tunings"
"""This owns each SparkTuningJob with its trials, runs and pods, under the job's UID."""


def of_tuning(namespace: str, job_uid: str) -> IndexKey:
    return IndexKey(namespace, TUNINGS, job_uid)


def notes_of(policy_uid: str) -> str:
    """This owns the runs that a policy leaves alone, under the sentence that says why."""
    return f"{policy_uid}/notes"


def keys_of(decisions: Decisions, kind: Kind, body: Json) -> Iterator[IndexKey]:
    """A policy's UID owns its runs and histories, under the names of their jobs."""
    metadata = body["metadata"]
    namespace, labels = metadata["namespace"], metadata.get("labels") or {}
    if kind == POD and (selector := selector_of(body)):
        yield IndexKey(namespace, PODS, selector)
    if kind == JOB:
        yield of_tuning(namespace, metadata["uid"])
    elif kind == HISTORY:
        yield IndexKey(namespace, labels.get(POLICY_UID_LABEL, ""), body["spec"]["job"])
    elif JOB_UID_LABEL in labels:
        yield of_tuning(namespace, labels[JOB_UID_LABEL])
    elif kind in registry.trial_kinds() or (kind == POD and spark_submit.stands_for_a_run(body)):
        yield from _keys_of_run(decisions, namespace, body)


def selector_of(pod: Json) -> str | None:
    """Returns the label selector that finds the pods of this pod's run."""
    labels = pod["metadata"].get("labels") or {}
    keys = (TRIAL_LABEL, *(backend.RUN_LABEL for backend in registry.backends()))
    return next((f"{key}={labels[key]}" for key in keys if key in labels and "spark-role" in labels), None)


def _keys_of_run(decisions: Decisions, namespace: str, run: Json) -> Iterator[IndexKey]:
    selecting = decisions.selecting(namespace, run["metadata"].get("labels"))
    for uid, policy in selecting.items():
        if len(selecting) > 1:
            names = " and ".join(sorted(each.name for each in selecting.values()))
            yield IndexKey(namespace, notes_of(uid), f"Runs that {names} both select are left alone.")
        elif run["kind"] == POD.name and (launcher := spark_submit.unknown_launcher(run)):
            note = f"Drivers that {launcher} made are left alone, since sparktune does not know that launcher."
            yield IndexKey(namespace, notes_of(uid), note)
        elif job := selection.job_of(policy.spec, run):
            yield IndexKey(namespace, uid, job)
        else:
            note = "Runs with no schedule and no spec.groupBy label belong to no job, and are left alone."
            yield IndexKey(namespace, notes_of(uid), note)
