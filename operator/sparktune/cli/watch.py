"""`sparktune watch`."""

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

_PAUSE_SECONDS = 1


def run_watch(name: str, namespace: str | None, context: str | None, as_json: bool) -> int:
    with connected(namespace, context) as (cluster, namespace):
        job = read_job(cluster, namespace, name)
        with Progress() as progress:
            while True:
                progress.show(list(map(_clocked, read_trials(job))))
                if settled(job.body):
                    break
                ready = job.conditions.get("Ready")
                if not ready or ready.reason != job.status.phase:
                    progress.say(message_of(job))
                time.sleep(_PAUSE_SECONDS)
                job = read_job(cluster, namespace, name)
    message = message_of(job)
    typer.echo(
        json.dumps(job.status.document() | {"message": message}) if as_json else outcome_text(job.status, message)
    )
    return 0 if job.status.verdict else 1


def _clocked(trial: Trial) -> Trial:
    """A running trial's clock is not stored at every look."""
    status = trial.status
    if status.outcome or not status.driver:
        return trial
    return trial.with_status(status.model_copy(update={"run_seconds": running_seconds(status.driver, now())}))
