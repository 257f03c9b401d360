"""`sparktune plan` shows what a tuning would search and launch, without a cluster."""

import json
from collections.abc import Iterator

import typer
import yaml
from rich.console import Console
from rich.table import Column, Table

from sparktune.api.base import name_stem
from sparktune.api.documents import JOB_KIND
from sparktune.api.job import NOT_SAFE_MESSAGE, JobSpec
from sparktune.api.trial import Role, TrialSpec
from sparktune.backends import registry
from sparktune.backends.base import ResourceBackend
from sparktune.backends.builtin import cluster_source
from sparktune.backends.results import result_flags
from sparktune.cli.assignments import read_assignment
from sparktune.cli.init import assumed, job_for
from sparktune.cli.manifests import find_application, find_job, find_source, is_converted, select_given
from sparktune.safety.redaction import mask_manifest
from sparktune.search.plan import Plan
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import CATALOGUE, Settings
from sparktune.spark.documents import Json
from sparktune.spark.footprint import Resources
from sparktune.spark.prices import Prices
from sparktune.tuning import budget, supervision
from sparktune.tuning.study import Study
from sparktune.workloads import builtin


def run_plan(words: list[str], chosen: str | None, assignments: list[str], as_json: bool) -> None:
    documents, default = select_given(words, chosen, [JOB_KIND, *registry.kind_names()])
    if not (job := find_job(documents)):
        written = job_for(find_application(documents), safe_to_rerun=False, default=default)
        job = written["metadata"]["name"], JobSpec.parse(written["spec"])
    name, spec = job
    stem = name_stem(name, name)
    if hibench := spec.workload.hibench:
        source: ResourceBackend = cluster_source(hibench, builtin.SparkImage(), f"{stem}-workload")
    else:
        source = find_source(spec, documents)
    # `tune` needs neither field, so a file that is meant for it may lack them.
    if lacking := assumed(source, main_file=is_converted(documents[0])):
        source = source.patched(lacking)
    plan = source.plan(spec, Prices(), Capacity())
    if lacking:
        plan.notes.append(f"On a cluster the application also needs {' and '.join(lacking)}, which are assumed here.")
    report = _report(source, plan, _settings(plan, assignments), f"{stem}-0")
    if as_json:
        typer.echo(json.dumps(report))
    else:
        _show(report)


def _settings(plan: Plan, assignments: list[str]) -> Settings:
    known = {name: parameter.setting for name, parameter in plan.space.parameters.items()} | CATALOGUE
    read = (read_assignment("--set", assignment, known) for assignment in assignments)
    return {setting.key: setting.write(number) for setting, number in read}


def _amounts(size: Resources) -> Json:
    return {"cores": size.cores, "memoryMiB": round(size.memory_mib)}


def _notes(study: Study, settings: Settings) -> Iterator[str]:
    plan, parameters = study.plan, study.plan.space.parameters
    yield from plan.notes
    if not (plan.own_timer or plan.spec.workload.safe_to_rerun):
        yield f"It will not run yet: {NOT_SAFE_MESSAGE}."
    if layout := ", ".join(key for key, parameter in parameters.items() if parameter.setting.layout):
        yield f"These can change sampling, float sums and file counts; pin them if that matters: {layout}."
    for key, value in settings.items():
        if not (key in parameters and parameters[key].allows(value)):
            yield f"The search would never try {key}={value}."
    if violation := plan.constraint_violation(settings):
        yield f"This trial would never be launched: {violation}."
    elif violation := plan.constraint_violation(settings, study.evidence):
        yield f"This trial would be launched only if the baseline's metrics showed it to be safe. {violation}."


def _report(source: ResourceBackend, plan: Plan, settings: Settings, trial_name: str) -> Json:
    study, parameters = Study(plan, []), {}
    for key, parameter in plan.space.parameters.items():
        setting = parameter.setting
        bounds = {"min": setting.write(parameter.low), "max": setting.write(parameter.high)}
        searched = bounds if setting.numeric else {"choices": setting.choices}
        parameters[key] = {"baseline": setting.write(parameter.baseline), **searched}
    most_seconds = supervision.most_seconds(study, TrialSpec(number=0, role=Role.STEP, settings=settings))
    trial = source.for_trial(plan, settings, trial_name).trial_manifest(trial_name, {}, most_seconds)
    return {
        "baseline": _amounts(plan.size({}).total),
        "limits": _amounts(plan.limits),
        "parameters": parameters,
        "maxLaunches": budget.max_launches(study),
        "notes": list(_notes(study, settings)),
        "trialRequests": _amounts(plan.size(settings).total),
        "flags": result_flags(plan, settings),
        "trial": mask_manifest(trial),
    }


def _show(report: Json) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for title, key in (("Baseline", "baseline"), ("Limits", "limits"), ("This trial", "trialRequests")):
        console.print(f"{title}: {Resources(report[key]['cores'], report[key]['memoryMiB'])}")
    console.print(f"At most {report['maxLaunches']} launches, retries included.\n")
    values = (Column(title, overflow="fold") for title in ("Baseline", "Searched"))
    table = Table(Column("Setting", no_wrap=True), *values, box=None, pad_edge=False)
    for key, entry in report["parameters"].items():
        names = (choice.removeprefix("org.apache.spark.serializer.") for choice in entry.get("choices", []))
        choices = [name or "JVM's own" for name in names]
        baseline = choices[entry["choices"].index(entry["baseline"])] if choices else entry["baseline"]
        table.add_row(key, baseline, ", ".join(choices) or f"{entry['min']} to {entry['max']}")
    console.print(table)
    for note in report["notes"]:
        console.print(f"\n{note}")
    if report["flags"]:
        typer.echo(f"\nAs options of spark-submit: {report['flags']}")
    typer.echo(f"\n---\n{yaml.safe_dump(report['trial'], sort_keys=False)}", nl=False)
