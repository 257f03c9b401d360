"""`sparktune analyze` says what is wrong with the jobs in a set of event logs, and what mending it would save."""

import difflib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from sparktune import files
from sparktune.advice import Assessment
from sparktune.cli import analyze_text
from sparktune.errors import UserError
from sparktune.fleet.analysis import Fleet, OnProgress, analyse
from sparktune.fleet.jobs import JobReport, Question
from sparktune.report import fleet_page, pages
from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.documents import Json
from sparktune.spark.prices import Prices


def run_analyze(
    paths: list[str],
    predict: list[str],
    input_scale: float,
    prices: Prices,
    top: int,
    output: Path | None,
    as_json: bool,
) -> int:
    question = Question(prices, dict(map(_setting, predict)), input_scale, charts=output is not None)
    if output:
        pages.check_free(output)
    with _progress_bar() as on_progress:
        fleet = analyse(paths, question, on_progress)
    if output and fleet.jobs:
        with files.as_user_error("Unwritable", f"write {output}"):
            files.write_atomically(output, fleet_page.render(fleet, question))
    if as_json:
        typer.echo(json.dumps(_document(fleet)))
    else:
        analyze_text.show(fleet, question, top, output)
    if not fleet.jobs:
        typer.echo("error: no event log could be used. Spark writes them to spark.eventLog.dir.", err=True)
    return 0 if fleet.jobs else 1


def _setting(assignment: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise UserError("InvalidParameter", f"--predict takes KEY=VALUE, and {assignment!r} has no =")
    if not (setting := CATALOGUE.get(key)):
        hint = "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(key, CATALOGUE, 1, 0.7))
        raise UserError("InvalidParameter", f"{key} is not a setting that sparktune can predict{hint}")
    try:
        number, (least, most) = setting.read(value), setting.valid_range()
    except ValueError as error:
        raise UserError("InvalidParameter", f"the value of {key} is invalid: {error}") from None
    if not least <= number <= most:
        raise UserError("InvalidParameter", f"{key} must be within {setting.write(least)} to {setting.write(most)}")
    return key, value


@contextmanager
def _progress_bar() -> Iterator[OnProgress]:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Listing", total=None)
        yield lambda step, done, total: bar.update(task, description=step, completed=done, total=total)


def _document(fleet: Fleet) -> Json:
    return {"jobs": list(map(_job, fleet.jobs)), "skipped": [each._asdict() for each in fleet.skipped]}


def _job(job: JobReport) -> Json:

    return {
        "name": job.name,
        **({"namespace": job.namespace} if job.namespace else {}),
        "applicationId": job.application_id,
        "runs": job.runs,
        "tasks": job.tasks,
        "seconds": _rounded(job.seconds),
        "coreHours": _rounded(job.core_hours),
        "cost": _rounded(job.cost),
        "saving": _rounded(job.saving),
        "findings": list(map(_finding, job.findings)),
        "conf": job.conf,
        "predicted": {name: _rounded(value) for name, value in job.predicted._asdict().items()},
        "notes": job.notes,
    }


def _finding(assessed: Assessment) -> Json:
    finding = assessed.finding
    return {
        "kind": finding.kind,
        "message": finding.message,
        **({} if finding.stage is None else {"stage": finding.stage}),
        "change": {} if assessed.covered else finding.change,
        "timeGain": round(assessed.time_gain, 3),
        "costGain": round(assessed.cost_gain, 3),
    }


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
