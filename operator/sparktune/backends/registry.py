"""The launchers that sparktune knows."""

from sparktune.api.job import ApplicationRef
from sparktune.backends.apache import Apache
from sparktune.backends.base import Backend, ResourceBackend, RunState
from sparktune.backends.kubeflow import Kubeflow
from sparktune.backends.spark_submit import SparkSubmit
from sparktune.errors import UserError
from sparktune.kube.client import Cluster, Kind
from sparktune.spark.documents import Json, dig

OPERATORS: list[type[ResourceBackend]] = [Kubeflow, Apache]


def backends() -> list[type[Backend]]:
    """An operator's pods have Spark's own labels too, so plain spark-submit comes last."""
    return [*OPERATORS, SparkSubmit]


def kinds() -> list[Kind]:
    """Returns the kinds that describe a job, which an `applicationRef` may name."""
    return [kind for backend in OPERATORS for kind in backend.kinds()]


def kind_names() -> list[str]:
    return list(dict.fromkeys(kind.name for kind in kinds()))


def operator_of(manifest: Json) -> type[ResourceBackend]:
    api_version = str(manifest.get("apiVersion"))
    if backend := next((each for each in OPERATORS if each.RUN.api_version == api_version), None):
        return backend
    known = " and ".join(f"{each.RUN.api_version} ({each.OPERATOR})" for each in OPERATORS)
    raise UserError("InvalidApplication", f"{api_version} is not supported, only {known}")


def backend_of(run: Json) -> type[Backend]:
    return SparkSubmit if run.get("apiVersion") == SparkSubmit.RUN.api_version else operator_of(run)


def source_of(manifest: Json, cluster: Cluster | None = None) -> ResourceBackend:
    return operator_of(manifest).of(manifest, cluster)


def source_of_run(run: Json) -> Backend:
    return backend_of(run).of(run)


def referenced_kind(reference: ApplicationRef) -> Kind:
    for kind in kinds():
        if (kind.group, kind.name) == (reference.api_group, reference.kind):
            return kind
    known = ", ".join(f"{kind.name} of {kind.group}" for kind in kinds())
    raise UserError("InvalidSpec", f"applicationRef must refer to one of: {known}")


def is_schedule(kind: str | None) -> bool:
    return any(backend.SCHEDULE and backend.SCHEDULE.name == kind for backend in OPERATORS)


def schedule_of(run: Json) -> str | None:
    """Returns the name of the schedule that made a run."""
    owners = dig(run, "metadata", "ownerReferences") or []
    return next((owner["name"] for owner in owners if is_schedule(owner["kind"])), None)


def find_schedule(cluster: Cluster, namespace: str, name: str) -> Json | None:
    found = (cluster.get(backend.SCHEDULE, namespace, name) for backend in OPERATORS if backend.SCHEDULE)
    return next(filter(None, found), None)


def source_of_template(spec: Json | None) -> ResourceBackend:
    """A job's `workload.template` is the spec of a SparkApplication."""
    return Kubeflow.of({"spec": spec})


def state_of(run: Json | None) -> RunState | None:
    return backend_of(run).state_of(run) if run else None


def has_ended(run: Json) -> bool:
    return backend_of(run).state_of(run).ended


def run_kinds() -> list[Kind]:
    return [backend.RUN for backend in backends()]


def trial_kinds() -> list[Kind]:
    return [backend.RUN for backend in OPERATORS]


def find_run(cluster: Cluster, namespace: str, name: str, uid: str) -> Json | None:
    found = (cluster.get(kind, namespace, name) for kind in run_kinds())
    return next((run for run in found if run and run["metadata"]["uid"] == uid), None)
