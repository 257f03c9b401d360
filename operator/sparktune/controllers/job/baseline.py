"""Reads a job's application once, and keeps it in a Secret that the job owns: it may hold passwords."""

import base64
import json

from sparktune.api.base import FORMAT_VERSION
from sparktune.backends import registry
from sparktune.backends.base import ResourceBackend
from sparktune.backends.builtin import cluster_source
from sparktune.backends.kubeflow import Kubeflow
from sparktune.controllers.job.resource import Job
from sparktune.errors import UserError
from sparktune.kube.client import CONFIG_MAP, SECRET
from sparktune.workloads import builtin

_KEY = "baseline.json"


def read_source(job: Job, image: builtin.SparkImage, started: bool) -> ResourceBackend:
    """Until the first launch the application is read afresh, so that the user can still put it right."""
    if kept := _kept(job):
        return kept
    if started:
        raise UserError("BaselineLost", f"Secret {_secret_name(job)} held the baseline and is gone: create a new job")
    workload = job.spec.workload
    if workload.hibench:
        return cluster_source(workload.hibench, image, _script_name(job))
    if not (reference := workload.application_ref):
        return registry.source_of_template(workload.template)
    manifest = job.cluster.get(registry.referenced_kind(reference), job.namespace, reference.name)
    if manifest is None:
        raise UserError("ApplicationNotFound", f"there is no {reference.kind} {reference.name} in {job.namespace}")
    return registry.source_of(manifest, job.cluster)


def keep(job: Job, source: ResourceBackend) -> None:
    kept = {"spec": source.spec, "kind": source.kind.name, "labels": source.labels, "annotations": source.annotations}
    content = json.dumps({"formatVersion": FORMAT_VERSION, **kept})
    secret = {
        "metadata": job.owned_metadata(_secret_name(job)),
        "immutable": True,
        "stringData": {_KEY: content},
    }
    job.cluster.create(SECRET, job.namespace, secret)
    if job.spec.workload.hibench:
        script = {builtin.SCRIPT.name: builtin.SCRIPT.read_text(encoding="utf-8")}
        job.cluster.create(
            CONFIG_MAP, job.namespace, {"metadata": job.owned_metadata(_script_name(job)), "data": script}
        )


def _kept(job: Job) -> ResourceBackend | None:
    secret = job.cluster.get(SECRET, job.namespace, _secret_name(job))
    if secret is None or not job.owns(secret):
        return None
    content = json.loads(base64.b64decode(secret["data"][_KEY]))
    if content["formatVersion"] > FORMAT_VERSION:
        raise UserError("BaselineTooNew", "a later release started this job: upgrade sparktune")
    reference = job.spec.workload.application_ref
    backend = (
        registry.operator_of({"apiVersion": registry.referenced_kind(reference).api_version}) if reference else Kubeflow
    )
    return backend(content["spec"], registry.is_schedule(content["kind"]), content["labels"], content["annotations"])


def _script_name(job: Job) -> str:
    return f"{job.stem}-workload"


def _secret_name(job: Job) -> str:
    return f"{job.stem}-baseline"
