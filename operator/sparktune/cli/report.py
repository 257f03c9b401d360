"""`sparktune report` writes an HTML page on a tuning."""

import json
from pathlib import Path

import typer

from sparktune import files
from sparktune.cli import local_store
from sparktune.cli.connection import connected
from sparktune.cli.tuning import message_of, read_job
from sparktune.controllers.job.resource import read_trials
from sparktune.errors import UserError
from sparktune.report.page import Tuning, render
from sparktune.report.pages import check_free


def run_report(
    name: str, local: bool, namespace: str | None, context: str | None, output: Path | None, as_json: bool
) -> None:
    tuning = _local(Path(name)) if local else _in_cluster(name, namespace, context)
    output = output or Path(f"{tuning.name}-report.html")
    check_free(output)
    with files.as_user_error("Unwritable", f"write {output}"):
        files.write_atomically(output, render(tuning))
    typer.echo(json.dumps({"output": str(output), "verdict": tuning.status.verdict}) if as_json else f"Wrote {output}.")


def _local(folder: Path) -> Tuning:
    state = local_store.stored_state(folder / "state.json")
    if not (summary := state.summary):
        raise UserError("NoResult", f"the tuning in {folder} has not ended: run `sparktune tune` again to finish it")
    return Tuning(summary.name, "local Spark", summary.objective, summary.message, summary.status, state.trials)


def _in_cluster(name: str, namespace: str | None, context: str | None) -> Tuning:
    with connected(namespace, context) as (cluster, namespace):
        job = read_job(cluster, namespace, name)
        place = f"namespace {namespace}"
        return Tuning(name, place, job.spec.objective.minimize, message_of(job), job.status, read_trials(job))
