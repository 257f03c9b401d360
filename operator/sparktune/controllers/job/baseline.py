"""Reads a job's application once, and keeps it in a Secret that the job owns: it may hold passwords."""

import base64
import json
from dataclasses import asdict

from sparktune.api.base import FORMAT_VERSION
from sparktune.backends import kueue
from sparktune.backends.source import Source
from sparktune.controllers.job.resource import Job
from sparktune.errors import UserError
from sparktune.kube.client import APPLICATIONS, CONFIG_MAP, SECRET, ApiError, Kind
from sparktune.spark.documents import Json
from sparktune.workloads import builtin

_KEY = "baseline.json"


def read_source(job: Job, image: builtin.SparkImage, started: bool) -> Source:
    """Until the first launch the application is read afresh, so that the user can still put it right."""
    if kept := _kept(job):
        return kept
    if started:
        raise UserError("BaselineLost", f"Secret {_secret_name(job)} held the baseline and is gone: create a new job")
    workload = job.spec.workload
    if workload.hibench:
        return builtin.cluster_source(workload.hibench, image, _script_name(job))
    if not (reference := workload.application_ref):
        return Source.of({"kind": "SparkApplication", "spec": workload.template})
    manifest = job.cluster.get(APPLICATIONS[reference.kind], job.namespace, reference.name)
    if manifest is None:
        raise UserError("ApplicationNotFound", f"there is no {reference.kind} {reference.name} in {job.namespace}")
    return Source.of(manifest, _kueue_workload(job, manifest))


def _kueue_workload(job: Job, manifest: Json) -> Json | None:
    if not kueue.admitted(manifest):
        return None
    selector = f"{kueue.JOB_UID_LABEL}={manifest['metadata']['uid']}"
    for version in ("v1beta2", "v1beta1"):
        try:
            kind = Kind(f"kueue.x-k8s.io/{version}", "Workload")
            return next(iter(job.cluster.search(kind, job.namespace, labelSelector=selector)), None)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
    return None


def keep(job: Job, source: Source) -> None:
    content = json.dumps({"formatVersion": FORMAT_VERSION, **asdict(source)})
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


def _kept(job: Job) -> Source | None:
    secret = job.cluster.get(SECRET, job.namespace, _secret_name(job))
    if secret is None or not job.owns(secret):
        return None
    content = json.loads(base64.b64decode(secret["data"][_KEY]))
    if content.pop("formatVersion") > FORMAT_VERSION:
        raise UserError("BaselineTooNew", "a later release started this job: upgrade sparktune")
    return Source(**content)


def _script_name(job: Job) -> str:
    return f"{job.stem}-workload"


def _secret_name(job: Job) -> str:
    return f"{job.stem}-baseline"
