"""`sparktune plan`."""

import difflib
import json
import re
from pathlib import Path

import typer
import yaml
from rich.console import Console
from rich.table import Column, Table

from sparktune.api.base import name_stem
from sparktune.api.documents import JOB_KIND
from sparktune.api.job import NOT_SAFE_MESSAGE, JobSpec
from sparktune.api.trial import Role, TrialSpec
from sparktune.backends import registry
from sparktune.backends.base import Backend
from sparktune.backends.builtin import cluster_source
from sparktune.cli.init import job_for
from sparktune.cli.manifests import find_application, find_job
from sparktune.cli.selection import default_name, select
from sparktune.errors import UserError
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


def own_source(spec: JobSpec, documents: list[Json]) -> Backend:
    if reference := spec.workload.application_ref:
        return registry.source_of(find_application(documents, reference))
    return registry.source_of_template(spec.workload.template)


def run_plan(file: Path, chosen: str | None, assignments: list[str], as_json: bool) -> None:
    documents = select(file, chosen, [JOB_KIND, *registry.kind_names()])
    if not (job := find_job(documents)):
        written = job_for(find_application(documents), safe_to_rerun=False, default=chosen or default_name(file))
        job = written["metadata"]["name"], JobSpec.parse(written["spec"])
    name, spec = job
    stem = name_stem(name, name)
    if hibench := spec.workload.hibench:
        source: Backend = cluster_source(hibench, builtin.SparkImage(), f"{stem}-workload")
    else:
        source = own_source(spec, documents)
    plan = source.plan(spec, Prices(), Capacity())
    report = _report(source, plan, _settings(plan, assignments), f"{stem}-0")
    if as_json:
        typer.echo(json.dumps(report))
    else:
        _show(report)


def _settings(plan: Plan, assignments: list[str]) -> Settings:
    known = {name: parameter.setting for name, parameter in plan.space.parameters.items()} | CATALOGUE
    settings = {}
    for key, equals, value in (assignment.partition("=") for assignment in assignments):
        if not equals:
            raise UserError("InvalidSetting", "--set takes KEY=VALUE")
        if not (setting := known.get(key)):
            close = difflib.get_close_matches(key, known, 1)
            raise UserError(
                "InvalidSetting", f"{key} cannot be tuned" + (f"; did you mean {close[0]}?" if close else "")
            )
        try:
            number = setting.read(re.sub(r"^(-?\d+)\.0+(?=[a-zA-Z]*$)", r"\1", value))
        except ValueError as error:
            raise UserError("InvalidSetting", f"--set {key}: {error}") from None
        low, high = setting.valid_range()
        if not low <= number <= high:
            raise UserError("InvalidSetting", f"{key} must be within {setting.write(low)} to {setting.write(high)}")
        settings[key] = setting.write(number)
    return settings


def _amounts(size: Resources) -> Json:
    return {"cores": size.cores, "memoryMiB": round(size.memory_mib)}


def _report(source: Backend, plan: Plan, settings: Settings, trial_name: str) -> Json:
    notes, study = list(plan.notes), Study(plan, [])
    if not (plan.own_timer or plan.spec.workload.safe_to_rerun):
        notes.append(f"It will not run yet: {NOT_SAFE_MESSAGE}.")
    if layout := [key for key, parameter in plan.space.parameters.items() if parameter.setting.layout]:
        notes.append(
            f"These can change sampling, float sums and file counts; pin them if that matters: {', '.join(layout)}."
        )
    for key, value in settings.items():
        parameter = plan.space.parameters.get(key)
        if not (parameter and parameter.allows(value)):
            notes.append(f"The search would never try {key}={value}.")
    if constraint_violation := plan.constraint_violation(settings):
        notes.append(f"This trial would never be launched: {constraint_violation}.")
    elif constraint_violation := plan.constraint_violation(settings, study.evidence):
        notes.append(
            f"This trial would be launched only if the baseline's metrics showed it to be safe. {constraint_violation}."
        )
    parameters = {}
    for key, parameter in plan.space.parameters.items():
        setting = parameter.setting
        ends = {"min": setting.write(parameter.low), "max": setting.write(parameter.high)}
        parameters[key] = {"baseline": setting.write(parameter.baseline)} | (
            ends if setting.numeric else {"choices": setting.choices}
        )
    most_seconds = supervision.most_seconds(study, TrialSpec(number=0, role=Role.STEP, settings=settings))
    trial = source.for_trial(plan, settings, trial_name).trial_manifest(trial_name, {}, most_seconds)
    return {
        "baseline": _amounts(plan.size({}).total),
        "limits": _amounts(plan.limits),
        "parameters": parameters,
        "maxLaunches": budget.max_launches(study),
        "notes": notes,
        "trialRequests": _amounts(plan.size(settings).total),
        "trial": mask_manifest(trial),
    }


def _show(report: Json) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for title, key in (("Baseline", "baseline"), ("Limits", "limits"), ("This trial", "trialRequests")):
        console.print(f"{title}: {Resources(report[key]['cores'], report[key]['memoryMiB'])}")
    console.print(f"At most {report['maxLaunches']} launches, retries included.\n")
    table = Table(Column("Setting", no_wrap=True), "Baseline", "Searched", box=None, pad_edge=False)
    for key, entry in report["parameters"].items():
        choices = [
            choice.removeprefix("org.apache.spark.serializer.") or "JVM's own" for choice in entry.get("choices", [])
        ]
        baseline = choices[entry["choices"].index(entry["baseline"])] if choices else entry["baseline"]
        table.add_row(key, baseline, ", ".join(choices) or f"{entry['min']} to {entry['max']}")
    console.print(table)
    for note in report["notes"]:
        console.print(f"\n{note}")
    typer.echo(f"\n---\n{yaml.safe_dump(report['trial'], sort_keys=False)}", nl=False)
