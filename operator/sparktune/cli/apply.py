"""`sparktune apply` patches an application with the settings that a job or a policy found."""

import difflib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass

import typer
import yaml

from sparktune import safety
from sparktune.api.base import POLICY_LABEL
from sparktune.api.job import Limits
from sparktune.api.status import Fingerprint, Verdict
from sparktune.backends import registry
from sparktune.cli.connection import connected
from sparktune.cli.tuning import read_job
from sparktune.controllers.job import baseline
from sparktune.controllers.job.resource import Job, read_trials
from sparktune.controllers.kinds import HISTORY
from sparktune.controllers.policy.history import StoredHistory
from sparktune.errors import UserError
from sparktune.kube.client import CONFIG_MAP, ApiError, Cluster
from sparktune.policy.guardrails import broken_by
from sparktune.policy.identity import fingerprint
from sparktune.policy.migrations import migrate
from sparktune.safety.redaction import Redactor, mask_manifest
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import MAX_EXECUTORS, Settings
from sparktune.spark.documents import Json, merge
from sparktune.spark.prices import Prices
from sparktune.tuning.study import Study
from sparktune.workloads.builtin import SparkImage


@dataclass(frozen=True)
class Options:
    yes: bool
    dry_run: bool
    force: bool
    as_json: bool


@dataclass(frozen=True)
class _Result:
    target: Json
    settings: Settings
    violations: list[safety.Violation]
    changed: Callable[[], str | None]
    """It names what has changed in the target since it was tuned."""


def run_apply(name: str, policy: str | None, namespace: str | None, context: str | None, options: Options) -> None:
    with connected(namespace, context) as (cluster, namespace):
        found = _of_policy(cluster, namespace, policy, name) if policy else _of_job(read_job(cluster, namespace, name))
        outcome = _unapplied(found) if isinstance(found, str) else _apply(cluster, namespace, found, options)
    typer.echo(json.dumps(outcome) if options.as_json else outcome["message"])


def _of_job(job: Job) -> _Result | str:
    """Reads the result from the job's status and trials, since its ConfigMap may have been deleted."""
    status = job.status
    if not status.verdict:
        raise UserError("NoResult", f"{job.name} has no result: its phase is {status.phase}")
    if status.verdict not in (Verdict.IMPROVED, Verdict.RESCUED):
        return f"Nothing to apply: the verdict is {status.verdict}."
    if not (reference := job.spec.workload.application_ref):
        raise UserError("NothingToPatch", f"{job.name} refers to no application: {_where_the_patch_is(job)}")
    kind = registry.referenced_kind(reference)
    if (target := job.cluster.get(kind, job.namespace, reference.name)) is None:
        raise UserError("NotFound", f"there is no {kind.name} {reference.name} in {job.namespace}")
    app = (source := registry.source_of(target)).application
    # The limits were for trials. They still matter only where they are what bounded the executors.
    unbounded = app.dynamic and MAX_EXECUTORS not in app.conf
    spec = job.spec if unbounded else job.spec.model_copy(update={"limits": Limits(cores="1000000", memory="1000Ti")})
    plan, settings = source.plan(spec, Prices(), Capacity()), {each.key: each.after for each in status.changes}
    violations = safety.check(plan.baseline, settings, Study(plan, read_trials(job)).evidence)

    def changed() -> str | None:
        # A job that 0.1.0 finished has no fingerprint, but its Secret still has the application.
        tuned = status.fingerprint or fingerprint(baseline.read_source(job, SparkImage(), True).application)
        return _difference(tuned, fingerprint(app))

    return _Result(target, plan.with_bounds(settings), violations, changed)


def _where_the_patch_is(job: Job) -> str:
    if job.cluster.get(CONFIG_MAP, job.namespace, job.status.config_map or ""):
        return f"take patch.yaml from ConfigMap {job.status.config_map}"
    again = json.dumps({"spec": {"output": {"configMap": f"{job.stem}-{job.generation}"}}})
    return (
        f"ConfigMap {job.status.config_map} was deleted. To have it written again, with no new run: "
        f"kubectl patch sparktuningjob {job.name} -n {job.namespace} --type merge -p '{again}'"
    )


def _of_policy(cluster: Cluster, namespace: str, policy: str, job: str) -> _Result | str:
    """Reads the result from the policy's history, since users need this most when the operator is not running."""
    stored = cluster.search(HISTORY, namespace, labelSelector=f"{POLICY_LABEL}={policy[:63].rstrip('-.')}")
    if (body := next((each for each in stored if each["spec"]["job"] == job), None)) is None:
        known = ", ".join(sorted(each["spec"]["job"] for each in stored)[:10]) or "none"
        raise UserError("NotFound", f"SparkTuningPolicy {policy} in {namespace} has no job {job}; it has {known}")
    if not (read := StoredHistory(job, body)).readable:
        raise UserError("NoResult", read.spec.message)
    history, progress = read.spec, read.spec.progress
    if not progress.good.settings:
        return f"Nothing to apply: {job} runs with its own settings."
    if (target := registry.find_schedule(cluster, namespace, job)) is None:
        where = f"take patch.yaml, or flags.txt for spark-submit, from ConfigMap {body['metadata']['name']}"
        raise UserError("NothingToPatch", f"{job} has no schedule to patch: {where}")
    app = registry.source_of(target).application
    migrate(history, app)
    # A policy keeps its settings when the job's code changes, so only edited settings count here.
    edited = "its settings" if fingerprint(app).settings != progress.fingerprint else None
    settings = progress.good.settings
    return _Result(target, settings, broken_by(app, settings), lambda: edited)


def _difference(tuned: Fingerprint, now: Fingerprint) -> str | None:
    if tuned.settings != now.settings:
        return "its sizes" if tuned.sizes != now.sizes else "its Spark settings"
    return "its image, main file or libraries" if tuned.code != now.code else None


def _apply(cluster: Cluster, namespace: str, result: _Result, options: Options) -> Json:
    target, name = result.target, result.target["metadata"]["name"]
    kind = (source := registry.source_of(target)).kind
    title = f"{kind.name} {name}"
    if result.settings.items() <= source.application.conf.items():
        return _unapplied(f"{title} has these settings already.")
    if not options.force and (changed := result.changed()):
        message = f"{title} has changed since it was tuned ({changed}): tune it again, or pass --force"
        raise UserError("ApplicationChanged", message)
    if violations := ". ".join(map(str, result.violations)):
        raise UserError("NotSafe", f"the result is not safe, so tune it again. {violations}")
    patch = source.manifest_patch(result.settings)
    diff = _diff(target["spec"], merge(target, patch)["spec"], f"{kind.name}/{name}")
    typer.echo(diff, err=options.as_json)
    later = "Once this is applied, later runs get these settings."
    typer.echo(later if source.scheduled else source.EDIT_EFFECT, err=True)
    if options.dry_run or not (options.yes or _confirmed()):
        return _unapplied("Nothing was changed.", diff)
    # The patch applies only to the version that was shown, or to one that differs from it only in its status.
    latest = cluster.get(kind, namespace, name) or target
    if latest["spec"] != target["spec"]:
        raise UserError("Changed", f"{title} was edited meanwhile: run this again")
    precondition = {"metadata": {"resourceVersion": latest["metadata"]["resourceVersion"]}}
    try:
        cluster.patch(kind, namespace, name, patch | precondition)
    except ApiError as error:
        raise UserError("ClusterRefused", f"{error}: {Redactor(source.spec)(error.message)}") from None
    return {"applied": True, "diff": diff, "message": f"Patched {title}."}


def _unapplied(message: str, diff: str = "") -> Json:
    return {"applied": False, "diff": diff, "message": message}


def _confirmed() -> bool:
    if not sys.stdin.isatty():
        raise UserError("NotConfirmed", "nothing was changed: pass --yes to apply without being asked")
    return typer.confirm("Apply?", err=True)


def _diff(before: Json, after: Json, name: str) -> str:
    old, new = (yaml.safe_dump(mask_manifest(spec)).splitlines() for spec in (before, after))
    return "\n".join(difflib.unified_diff(old, new, name, f"{name} (tuned)", n=2, lineterm=""))
