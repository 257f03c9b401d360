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
from sparktune.cli.manifests import default_name, find_application, name_of, select
from sparktune.spark.catalogue import MAX_EXECUTORS
from sparktune.spark.documents import Json, dig
from sparktune.spark.footprint import footprint
from sparktune.spark.never_ends import check_ends
from sparktune.spark.units import cpu_text

_UNBOUNDED_EXECUTORS = 10


def job_for(manifest: Json, safe_to_rerun: bool, default: str = "") -> Json:
    """Builds the job's manifest. `default` names the job if the application has no name."""
    source = registry.source_of(manifest)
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
    if not dig(manifest, "metadata", "name"):
        workload = {"template": source.spec}  # There is nothing in the cluster to refer to.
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


def run_init(file: Path, name: str | None, safe_to_rerun: bool, as_json: bool) -> None:
    application = find_application(select(file, name, registry.kind_names()))
    job = job_for(application, safe_to_rerun, name or default_name(file))
    typer.echo(json.dumps(job) if as_json else yaml.safe_dump(job, sort_keys=False).rstrip())
    if not safe_to_rerun:
        typer.echo(f"This will not run yet, since {NOT_SAFE_MESSAGE}.", err=True)
