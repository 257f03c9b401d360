"""`sparktune init` writes a SparkTuningJob for an application."""

import json
import math
from pathlib import Path

import typer
import yaml

from sparktune.api.base import API_VERSION
from sparktune.api.documents import JOB_KIND
from sparktune.api.job import NOT_SAFE_MESSAGE, ApplicationRef, Budget
from sparktune.backends import registry
from sparktune.backends.base import ResourceBackend
from sparktune.backends.kubeflow import Kubeflow
from sparktune.cli.manifests import find_application, is_converted, name_of, select_given
from sparktune.errors import UserError
from sparktune.spark.catalogue import MAX_EXECUTORS
from sparktune.spark.documents import Json, dig
from sparktune.spark.footprint import footprint
from sparktune.spark.never_ends import check_ends
from sparktune.spark.units import cpu_text
from sparktune.workloads.builtin import SparkImage

_UNBOUNDED_EXECUTORS = 10


def assumed(source: ResourceBackend, main_file: bool = False) -> Json:
    """Returns values for the fields that Kubeflow needs and that this application lacks."""
    if not isinstance(source, Kubeflow):
        return {}
    language = {".py": "Python", ".r": "R"}.get(Path(source.application.main_file).suffix.lower(), "Scala")
    fields = {"type": language, "sparkVersion": SparkImage().spark_version}
    fields |= {"mainApplicationFile": "job.jar"} if main_file else {}
    return {name: value for name, value in fields.items() if not source.spec.get(name)}


def job_for(manifest: Json, safe_to_rerun: bool, default: str = "") -> Json:
    """Builds the job's manifest. `default` names the job if the application has no name."""
    source = given = registry.source_of(manifest)
    if is_converted(manifest):
        source = given.patched(assumed(given, main_file=True))
    source.validate()
    check_ends(app := source.application)
    size, name, namespace = footprint(app), name_of(manifest, default), dig(manifest, "metadata", "namespace")
    total = size.total
    if app.dynamic and MAX_EXECUTORS not in app.conf:
        total = size.driver.requests + size.executor.requests * max(size.executors, _UNBOUNDED_EXECUTORS)
    cores = cpu_text(total.cores)
    limits = {"cores": int(cores) if cores.isdigit() else cores, "memory": f"{math.ceil(total.memory_mib)}Mi"}
    workload: Json = {"applicationRef": {"kind": manifest["kind"], "name": name}}
    if source.RUN.group != ApplicationRef(name=name).api_group:
        workload["applicationRef"]["apiGroup"] = source.RUN.group
    if is_converted(manifest) or not dig(manifest, "metadata", "name"):
        # There is nothing in the cluster to refer to.
        if not isinstance(source, Kubeflow):
            raise UserError("InvalidFile", f"an application of {source.RUN.group} needs a metadata.name to refer to")
        workload = {"template": given.patched(assumed(given) if given.application.main_file else {}).spec}
    return {
        "apiVersion": API_VERSION,
        "kind": JOB_KIND,
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": {
            "workload": workload | {"safeToRerun": safe_to_rerun},
            "objective": {"minimize": "duration"},
            "limits": limits,
            "budget": Budget().document(),
        },
    }


def run_init(words: list[str], name: str | None, safe_to_rerun: bool, as_json: bool) -> None:
    documents, default = select_given(words, name, registry.kind_names())
    job = job_for(application := find_application(documents), safe_to_rerun, default)
    typer.echo(json.dumps(job) if as_json else yaml.safe_dump(job, sort_keys=False).rstrip())
    if is_converted(application):
        _say_what_is_missing(application["spec"])
    if not safe_to_rerun:
        typer.echo(f"This will not run yet, since {NOT_SAFE_MESSAGE}.", err=True)


def _say_what_is_missing(spec: Json) -> None:
    if "mainApplicationFile" not in spec:
        typer.echo(
            "A conf file names no program: add mainApplicationFile, type and sparkVersion to the template.", err=True
        )
    elif "sparkVersion" not in spec:
        typer.echo(f"Check the template's sparkVersion: {SparkImage().spark_version} is a guess.", err=True)
    typer.echo("Run it with `sparktune tune`, or apply it to a cluster that has Kubeflow's Spark operator.", err=True)
