"""`sparktune analyze` says what is wrong with the jobs in a set of event logs, and what mending it would save."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from sparktune.cli.assignments import read_assignment
from sparktune.imports import importing
from sparktune.spark.catalogue import CATALOGUE
from sparktune.spark.prices import Prices

_REDRAW_SECONDS = 0.1


def run_analyze(
    paths: list[str],
    predict: list[str],
    input_scale: float,
    prices: Prices,
    top: int,
    output: Path | None,
    as_json: bool,
) -> int:
    with importing():
        from sparktune import files
        from sparktune.cli import analyze_json, analyze_text
        from sparktune.fleet.analysis import analyse
        from sparktune.fleet.jobs import Question
        from sparktune.report import fleet_page, pages

    question = Question(prices, dict(map(_setting, predict)), input_scale, charts=output is not None)
    if output:
        pages.check_free(output)
    with _progress_bar() as on_progress:
        fleet = analyse(paths, question, on_progress)
    if output and fleet.jobs:
        with files.as_user_error("Unwritable", f"write {output}"):
            files.write_atomically(output, fleet_page.render(fleet, question))
    if as_json:
        typer.echo(json.dumps(analyze_json.document(fleet)))
    else:
        analyze_text.show(fleet, question, top, output)
    if not fleet.jobs:
        typer.echo("error: no event log could be used. Spark writes them to spark.eventLog.dir.", err=True)
    return 0 if fleet.jobs else 1


def _setting(assignment: str) -> tuple[str, str]:
    setting, number = read_assignment("--predict", assignment, CATALOGUE)
    return setting.key, setting.write(number)


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    drawn = 0.0

    def advance(step: str, done: int, total: int) -> None:
        nonlocal drawn
        if due := time.monotonic() - drawn > _REDRAW_SECONDS:
            drawn = time.monotonic()
        bar.update(task, description=step, completed=done, total=total, refresh=due)

    # With a thread that redraws the bar, workers could not be forked.
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Listing", total=None)
        yield advance
