"""Finds the job and its application among a file's objects."""

import re

from sparktune.api.base import API_VERSION
from sparktune.api.documents import JOB_KIND, check_rendered
from sparktune.api.job import ApplicationRef, JobSpec
from sparktune.backends import registry
from sparktune.errors import UserError
from sparktune.spark.documents import Json, dig


def find_job(documents: list[Json]) -> tuple[str, JobSpec] | None:
    jobs = [document for document in documents if document.get("kind") == JOB_KIND]
    if not jobs:
        return None
    if len(jobs) > 1:
        raise UserError("InvalidFile", f"the file holds {len(jobs)} SparkTuningJobs: give one at a time")
    if jobs[0].get("apiVersion") != API_VERSION:
        raise UserError("InvalidFile", f"the SparkTuningJob's apiVersion must be {API_VERSION}")
    check_rendered(jobs[0].get("spec"))
    return name_of(jobs[0]), JobSpec.parse(jobs[0].get("spec"))


def find_application(documents: list[Json], reference: ApplicationRef | None = None) -> Json:
    found = [document for document in documents if document.get("kind") in registry.kind_names()]
    if reference:
        names = [(dig(each, "metadata", "name"), each) for each in found if each["kind"] == reference.kind]
        # Airflow names an application as it submits it, so one without a name may be the one that is meant.
        found = [each for name, each in names if name == reference.name] or [each for name, each in names if not name]
        if not found:
            raise UserError(
                "ApplicationNotFound",
                f"the job refers to {reference.kind} {reference.name}: add it to the file",
            )
    if len(found) != 1:
        raise UserError(
            "InvalidFile",
            f"expected one {' or '.join(registry.kind_names())}, and found {len(found)}"
            + ("" if found else "; any other job goes under spec.workload.template of a SparkTuningJob"),
        )
    registry.backend_of(found[0])
    check_rendered(found[0].get("spec"))
    return found[0]


def name_of(document: Json, default: str = "") -> str:
    name = str(dig(document, "metadata", "name") or default)
    check_rendered(name, "metadata.name")
    if not re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", name):
        raise UserError(
            "InvalidFile",
            f"the {document['kind']} needs a metadata.name of lower-case letters, digits, - and .",
        )
    return name
