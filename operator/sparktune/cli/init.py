"""`sparktune init`."""

import json
import math
from pathlib import Path

import typer
import yaml

from sparktune.api.base import API_VERSION
from sparktune.api.documents import JOB_KIND, find_application, name_of, read_documents
from sparktune.api.job import NOT_SAFE_MESSAGE, Budget
from sparktune.spark.application import Application, Json, dig
from sparktune.spark.catalogue import MAX_EXECUTORS
from sparktune.spark.footprint import footprint
from sparktune.spark.source import Source, check_tunable
from sparktune.spark.units import cpu_text

_UNBOUNDED_EXECUTORS = 10


def job_for(manifest: Json, safe_to_rerun: bool) -> Json:
    app = Application(Source.of(manifest).spec)
    check_tunable(app)
    size, name, namespace = footprint(app), name_of(manifest), dig(manifest, "metadata", "namespace")
    total = size.total
    if app.dynamic and MAX_EXECUTORS not in app.conf:
        total = size.driver.requests + size.executor.requests * max(size.executors, _UNBOUNDED_EXECUTORS)
    cores = cpu_text(total.cores)
    return {
        "apiVersion": API_VERSION,
        "kind": JOB_KIND,
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": {
            "workload": {
                "applicationRef": {"kind": manifest["kind"], "name": name},
                "safeToRerun": safe_to_rerun,
            },
            "objective": {"minimize": "duration"},
            "limits": {
                "cores": int(cores) if cores.isdigit() else cores,
                "memory": f"{math.ceil(total.memory_mib)}Mi",
            },
            "budget": Budget().document(),
        },
    }


def run_init(file: Path, safe_to_rerun: bool, as_json: bool) -> None:
    job = job_for(find_application(read_documents(file)), safe_to_rerun)
    typer.echo(json.dumps(job) if as_json else yaml.safe_dump(job, sort_keys=False).rstrip())
    if not safe_to_rerun:
        typer.echo(f"Before you apply this: {NOT_SAFE_MESSAGE}.", err=True)
