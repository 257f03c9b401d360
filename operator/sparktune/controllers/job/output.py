"""The result's ConfigMap. It has no owner, so that it outlives its job."""

from sparktune.api.base import GROUP, JOB_LABEL, MANAGED_BY
from sparktune.api.status import Phase
from sparktune.controllers import config_maps
from sparktune.controllers.job.resource import Job
from sparktune.controllers.kinds import JOB
from sparktune.errors import UserError
from sparktune.spark.documents import Json, dig

JOB_ANNOTATION = f"{GROUP}/job"
_REMEDY = ": set spec.output.configMap to another name"


def config_map_name(job: Json) -> str:
    return dig(job, "spec", "output", "configMap") or f"{job['metadata']['name'][:247].rstrip('-.')}-tuned"


def check_free(job: Job) -> Json | None:
    def is_ours(found: Json) -> bool:
        return bool(dig(found, "metadata", "annotations", JOB_ANNOTATION) == job.name)

    return config_maps.existing(job, config_map_name(job.body), is_ours, _REMEDY)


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
            raise UserError("OutputTaken", f"ConfigMap {name} belongs to job {other['metadata']['name']}{_REMEDY}")


def publish(job: Job, verdict: str, files: dict[str, str]) -> str:
    name, labels = config_map_name(job.body), MANAGED_BY | {JOB_LABEL: job.name_label}
    metadata = {"name": name, "labels": labels, "annotations": {JOB_ANNOTATION: job.name}}
    config_maps.write(job, check_free(job), metadata, verdict, files)
    return name
