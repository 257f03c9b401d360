"""The launchers that sparktune knows."""

from sparktune.api.job import ApplicationRef
from sparktune.backends.base import Backend, RunState
from sparktune.backends.kubeflow import Kubeflow
from sparktune.errors import UserError
from sparktune.kube.client import Cluster, Kind
from sparktune.spark.documents import Json, dig

BACKENDS: list[type[Backend]] = [Kubeflow]


def kinds() -> list[Kind]:
    return [kind for backend in BACKENDS for kind in backend.kinds()]


def kind_names() -> list[str]:
    return [kind.name for kind in kinds()]


def backend_of(manifest: Json) -> type[Backend]:
    api_version = str(manifest.get("apiVersion"))
    if backend := next((each for each in BACKENDS if each.RUN.api_version == api_version), None):
        return backend
    known = " and ".join(f"{each.RUN.api_version} ({each.OPERATOR})" for each in BACKENDS)
    raise UserError("InvalidApplication", f"{api_version} is not supported, only {known}")


def source_of(manifest: Json, cluster: Cluster | None = None) -> Backend:
    return backend_of(manifest).of(manifest, cluster)


def referenced_kind(reference: ApplicationRef) -> Kind:
    for kind in kinds():
        if (kind.group, kind.name) == (reference.api_group, reference.kind):
            return kind
    known = ", ".join(f"{kind.name} of {kind.group}" for kind in kinds())
    raise UserError("InvalidSpec", f"applicationRef must refer to one of: {known}")


def is_schedule(kind: str | None) -> bool:
    return any(backend.SCHEDULE and backend.SCHEDULE.name == kind for backend in BACKENDS)


def schedule_of(run: Json) -> str | None:
    """Returns the name of the schedule that made a run."""
    owners = dig(run, "metadata", "ownerReferences") or []
    return next((owner["name"] for owner in owners if is_schedule(owner["kind"])), None)


def find_schedule(cluster: Cluster, namespace: str, name: str) -> Json | None:
    found = (cluster.get(backend.SCHEDULE, namespace, name) for backend in BACKENDS if backend.SCHEDULE)
    return next(filter(None, found), None)


def source_of_template(spec: Json | None) -> Backend:
    """A job's `workload.template` is the spec of a SparkApplication."""
    return Kubeflow.of({"spec": spec})


def state_of(run: Json | None) -> RunState | None:
    return backend_of(run).state_of(run) if run else None


def has_ended(run: Json) -> bool:
    return backend_of(run).state_of(run).ended


def run_kinds() -> list[Kind]:
    return [backend.RUN for backend in BACKENDS]


def find_run(cluster: Cluster, namespace: str, name: str, uid: str) -> Json | None:
    found = (cluster.get(kind, namespace, name) for kind in run_kinds())
    return next((run for run in found if run and run["metadata"]["uid"] == uid), None)
