"""`sparktune control` runs the control loop for a live server."""

import itertools
import json
import signal
import threading
from pathlib import Path

import typer

from sparktune import files
from sparktune.servers.loop import Loop, Report
from sparktune.servers.spec import read_spec


def run_control(file: Path, periods: int | None, as_json: bool) -> None:
    spec, stopped = read_spec(file), threading.Event()
    assert spec.state, "read_spec fills in a default"
    # A signal only sets a flag, so that a reload that has begun can finish.
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda *_: stopped.set())
    with files.locked(spec.state.with_suffix(".lock"), False, f"another controller is using {spec.state}"):
        loop = Loop(spec, file.absolute().parent, spec.state)
        loop.start()
        for _ in itertools.islice(itertools.count(), periods):
            if stopped.wait(spec.period):
                return
            report = loop.period()
            typer.echo(json.dumps(report.document()) if as_json else _line(report))


def _line(report: Report) -> str:
    values = " ".join(f"{tier}.{name}={value}" for tier, each in report.values.items() for name, value in each.items())
    measured = ""
    if report.relative_throughput is not None:
        measured = f"{report.relative_throughput:.0%} effective, mean {report.mean_seconds:.2f} s: "
    return f"{measured}{report.action} {values}" + (f" ({report.why})" if report.why else "")
