"""`sparktune watch` shows a job's trials until the job ends."""

import json
import time

import typer

from sparktune.api.trial import Trial
from sparktune.backends.pods import running_seconds
from sparktune.cli.connection import connected
from sparktune.cli.progress import Progress, outcome_text
from sparktune.cli.tuning import message_of, read_job
from sparktune.controllers.job.resource import read_trials, settled
from sparktune.controllers.resource import now

_POLL_SECONDS = 1


def run_watch(name: str, namespace: str | None, context: str | None, as_json: bool) -> int:
    with connected(namespace, context) as (cluster, namespace):
        job = read_job(cluster, namespace, name)
        with Progress() as progress:
            while True:
                progress.show(list(map(_with_current_time, read_trials(job))))
                if settled(job.body):
                    break
                ready = job.conditions.get("Ready")
                if not ready or ready.reason != job.status.phase:
                    progress.say(message_of(job))
                time.sleep(_POLL_SECONDS)
                job = read_job(cluster, namespace, name)
    status, message = job.status, message_of(job)
    typer.echo(json.dumps(status.document() | {"message": message}) if as_json else outcome_text(status, message))
    return 0 if status.verdict else 1


def _with_current_time(trial: Trial) -> Trial:
    """Updates a running trial's elapsed time, which the operator does not store at every reconcile."""
    status = trial.status
    if status.outcome or not status.driver:
        return trial
    return trial.with_status(status.model_copy(update={"run_seconds": running_seconds(status.driver, now())}))
