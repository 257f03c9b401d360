"""The result's ConfigMap. It has no owner, so that it outlives its job."""

from sparktune.api.base import GROUP, JOB_LABEL, MANAGED_BY
from sparktune.api.status import Phase
from sparktune.controllers.job.resource import Job
from sparktune.errors import UserError
from sparktune.kube.client import CONFIG_MAP
from sparktune.controllers.kinds import JOB
from sparktune.search.plan import Plan
from sparktune.spark.documents import Json, dig
from sparktune.tuning.result import Result
from sparktune.backends.results import result_files

JOB_ANNOTATION = f"{GROUP}/job"
VERDICT_ANNOTATION = f"{GROUP}/verdict"


def config_map_name(job: Json) -> str:
    return dig(job, "spec", "output", "configMap") or f"{job['metadata']['name'][:247].rstrip('-.')}-tuned"


def check_free(job: Job) -> Json | None:
    """Refuses a ConfigMap that is someone else's, and gives the one that this job's name wrote before."""
    name = config_map_name(job.body)
    existing = job.cluster.get(CONFIG_MAP, job.namespace, name)
    if existing and dig(existing, "metadata", "annotations", JOB_ANNOTATION) != job.name:
        raise _taken(name, "someone else")
    return existing


def check_unclaimed(job: Job) -> None:
    """Refuses a name that an older job is going to write."""

    def age(body: Json) -> tuple[str, str]:
        return body["metadata"]["creationTimestamp"], body["metadata"]["name"]

    name = config_map_name(job.body)
    for other in job.cluster.search(JOB, job.namespace):
        if (
            config_map_name(other) == name
            and age(other) < age(job.body)
            and dig(other, "status", "phase") != Phase.FAILED
        ):
            raise _taken(name, f"job {other['metadata']['name']}")


def publish(job: Job, plan: Plan, result: Result) -> str:
    name, existing = config_map_name(job.body), check_free(job)
    metadata: Json = existing["metadata"] if existing else {"name": name}
    metadata["labels"] = metadata.get("labels", {}) | MANAGED_BY | {JOB_LABEL: job.name_label}
    metadata["annotations"] = metadata.get("annotations", {}) | {
        JOB_ANNOTATION: job.name,
        VERDICT_ANNOTATION: str(result.verdict),
    }
    body = {"metadata": metadata, "data": result_files(plan, result.settings)}
    written = job.cluster.replace(CONFIG_MAP, body) if existing else job.cluster.create(CONFIG_MAP, job.namespace, body)
    return name if written else publish(job, plan, result)


def _taken(name: str, owner: str) -> UserError:
    return UserError("OutputTaken", f"ConfigMap {name} belongs to {owner}: set spec.output.configMap to another name")
