"""Puts the analysis of a fleet into words. The terminal and the HTML page both use these."""

import shlex
from collections.abc import Iterator

import yaml

from sparktune.advice import Assessment
from sparktune.api.base import API_VERSION
from sparktune.api.documents import JOB_KIND
from sparktune.fleet.analysis import Fleet
from sparktune.fleet.jobs import SIZED_BY_WORKERS, JobReport, Origin, Question
from sparktune.spark.catalogue import Settings
from sparktune.spark.prices import Prices
from sparktune.spark.units import count_text, duration_text, figure

__all__ = ["figure"]


def printable(text: str) -> str:
    """A job's name could otherwise send commands to a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def headline(fleet: Fleet) -> str:
    runs, cost = sum(job.runs for job in fleet.jobs), sum(job.cost for job in fleet.jobs)
    spent = f"{count_text(runs, 'run')} of {count_text(len(fleet.jobs), 'job')} cost {figure(cost)}."
    saved = sum(max(0, job.saving) for job in fleet.jobs)
    by_settings = "No change of settings would have saved much."
    if saved > 0:
        by_settings = f"Other settings would have saved about {figure(saved)}, or {share(saved, cost)}."
    in_code = sum(job.saving_in_code for job in fleet.jobs)
    by_code = f" Changes to code or data could save up to {figure(in_code)}." if in_code else ""
    return f"{spent} {by_settings}{by_code}"


def share(part: float, whole: float) -> str:
    return "under 1%" if 0 < part < whole / 100 else f"{part / whole:.0%}"


def prices(used: Prices) -> str:
    return f"Costs are at {used.core_hour:g} a core-hour and {used.gib_hour:g} a GiB-hour. Savings are predictions."


def title(job: JobReport) -> str:
    return printable(f"{job.namespace}/{job.name}" if job.namespace else job.name)


def saving(job: JobReport) -> str:
    return f"{figure(job.saving)} ({share(job.saving, job.cost)})" if job.conf and job.cost else "-"


def kinds(job: JobReport) -> str:
    return ", ".join(dict.fromkeys(each.finding.kind for each in job.findings)) or "none"


def _listed(settings: Settings) -> str:
    return " and ".join(f"{key}={value}" for key, value in settings.items())


def _moved(what: str, gain: float) -> str:
    return f"about the same {what}" if abs(gain) < 0.025 else f"{abs(gain):.0%} {'less' if gain > 0 else 'more'} {what}"


def outcome(assessed: Assessment) -> str:
    if assessed.covered:
        return "The other changes cover this."
    if change := assessed.finding.change:
        return f"Set {_listed(change)}: {_moved('time', assessed.time_gain)}, {_moved('cost', assessed.cost_gain)}."
    gain = f" Mending it would save up to {assessed.time_gain:.0%} of the time." if assessed.time_gain else ""
    return f"No safe setting helps.{gain}"


def prediction(job: JobReport, question: Question) -> str:
    low, seconds, high = map(duration_text, job.predicted[:3])
    changes = _listed(question.settings) or ("these changes" if job.conf else "its present settings")
    scale = "" if question.input_scale == 1 else f" and {question.input_scale:g} times the input"
    return (
        f"With {changes}{scale}, a run would take {seconds} (80% interval {low} to {high}) and cost "
        f"{figure(job.predicted.cost)}. It now takes {duration_text(job.now.seconds)} and costs {figure(job.now.cost)}."
    )


def conf_flags(conf: Settings) -> str:
    return " \\\n".join(f"--conf {shlex.quote(f'{key}={value}')}" for key, value in conf.items())


def next_step(fleet: Fleet) -> Iterator[tuple[str, str]]:
    """Yields sentences, each with the text to paste that it speaks of, if there is any."""
    if not (job := next((job for job in fleet.jobs if job.conf), None)):
        in_code = any(job.findings for job in fleet.jobs)
        yield "Keep the settings" + (", and look at the code or the data." if in_code else ": nothing is wrong."), ""
        return
    yield f"Give {title(job)} these settings:", conf_flags(job.conf)
    if SIZED_BY_WORKERS in job.notes:
        yield SIZED_BY_WORKERS, ""
    if job.origin:
        advice = (
            "To prove a gain on fresh runs first, set safeToRerun once repeating its writes is harmless, and apply:"
        )
        yield advice, _tuning_job(job.origin, cheaper=job.predicted.seconds > 0.95 * job.now.seconds)
    else:
        yield (
            "To prove the gain on fresh runs first, write a tuning for its SparkApplication:",
            "sparktune init app.yaml",
        )


def _tuning_job(origin: Origin, cheaper: bool) -> str:
    workload = {"applicationRef": {"kind": origin.kind, "name": origin.name}, "safeToRerun": False}
    manifest = {
        "apiVersion": API_VERSION,
        "kind": JOB_KIND,
        "metadata": {"name": origin.name} | ({"namespace": origin.namespace} if origin.namespace else {}),
        "spec": {"workload": workload, "objective": {"minimize": "cost" if cheaper else "duration"}},
    }
    return yaml.safe_dump(manifest, sort_keys=False).rstrip()
