"""Reads and edits the SparkApplications of Apache's Spark operator, which keep every size in `sparkConf`."""

import hashlib
import math
from dataclasses import replace
from typing import Self

import numpy as np

from sparktune.api.job import JobSpec
from sparktune.backends import conf_only
from sparktune.backends.base import Failure, Phase, ResourceBackend, RunState
from sparktune.errors import UserError
from sparktune.kube.client import Cluster, Kind
from sparktune.search.plan import Plan
from sparktune.spark import units
from sparktune.spark.application import ROLES, Application
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import EXECUTORS
from sparktune.spark.documents import Json, dig, merge
from sparktune.spark.job_names import job_name
from sparktune.spark.prices import Prices

_TOLERATIONS = "applicationTolerations"
_THRESHOLDS = ("initExecutors", "minExecutors", "maxExecutors")
_ROUTES = ("driverServiceIngressList", "driverHttpRouteList", "driverGrpcRouteList")
_LONGEST_ID = 46
_ENDINGS: dict[str, Failure | None] = {
    "Succeeded": None,
    "Failed": "Driver",
    "DriverEvicted": "Evicted",
    "SchedulingFailure": "Submission",
    "DriverStartTimedOut": "TimedOut",
    "DriverReadyTimedOut": "TimedOut",
    "ExecutorsStartTimedOut": "TimedOut",
}


class Apache(ResourceBackend):
    RUN = Kind("spark.apache.org/v1", "SparkApplication")
    RUN_LABEL = "spark.operator/spark-app-name"
    OPERATOR = "Apache's Spark operator"
    COPIES_LABELS = False
    EDIT_EFFECT = "Applying this starts no run. The application's next attempt, if it has one, gets these settings."

    @classmethod
    def cleaned(cls, spec: Json, manifest: Json, cluster: Cluster | None) -> Json:
        templates = [(f"{role}Spec", "podTemplateSpec", "spec") for role in ROLES]
        for path in [("sparkConf",), ("runtimeVersions",), (_TOLERATIONS, "instanceConfig"), *templates]:
            for depth in range(1, len(path) + 1):
                if not isinstance(dig(spec, *path[:depth]), dict | None):
                    raise UserError("InvalidApplication", f"the application's {'.'.join(path[:depth])} must be a map")
        if not isinstance(spec.get("driverArgs", []), list):
            raise UserError("InvalidApplication", "the application's driverArgs must be a list")
        # YAML may have taken any of these for a number or a boolean.
        for name in spec.keys() & {"sparkConf", "runtimeVersions"}:
            spec[name] = {str(key): units.conf_text(value) for key, value in spec[name].items()}
        return spec | {name: list(map(units.conf_text, spec[name])) for name in spec.keys() & {"driverArgs"}}

    def validate(self) -> None:
        if not (self.application.main_file or self.application.main_class):
            raise UserError("InvalidApplication", "the application lacks mainClass, jars, pyFiles or sparkRFiles")
        if not self.application.spark_version:
            raise UserError("InvalidApplication", "the application lacks runtimeVersions.sparkVersion")
        if dig(self.spec, _TOLERATIONS, "restartConfig", "restartPolicy") == "Always":
            raise UserError("NeverEnds", "restartPolicy Always means that the job never ends, so it cannot be timed")
        # The operator would fail such an application for ever, and its finalizer would keep it from being deleted.
        if self.spec.get("deploymentMode", "ClusterMode") != "ClusterMode":
            raise UserError("InvalidApplication", "only applications in ClusterMode can be tuned")

    def plan(self, job: JobSpec, prices: Prices, capacity: Capacity) -> Plan:
        if self.spec.get("configMapSpecs"):
            message = "a trial would take over the ConfigMaps in configMapSpecs: create them apart, or use a policy"
            raise UserError("InvalidApplication", message)
        return super().plan(job, prices, capacity)

    def read(self) -> Application:
        spec, version = self.spec, dig(self.spec, "runtimeVersions", "sparkVersion")
        conf = {key: units.conf_text(value) for key, value in (spec.get("sparkConf") or {}).items()}
        for key in [key for key in conf if key.endswith("container.image")]:
            conf[key] = conf[key].replace("{{SPARK_VERSION}}", version or "")
        main_file, *others = _files(spec)
        templates = {role: dig(spec, f"{role}Spec", "podTemplateSpec") or {} for role in ROLES}
        return replace(
            conf_only.application(conf, templates),
            main_file=main_file,
            main_class=spec.get("mainClass"),
            arguments=spec.get("driverArgs", []),
            dependencies=others,
            spark_version=version,
        )

    def conf_patch(self, conf: dict[str, str | None]) -> Json:
        patch = conf_only.conf_patch(self.spec, conf)
        if count := conf.get(self.application.executors_key) if conf.keys() & EXECUTORS else None:
            # The operator fails a run that never gets its `initExecutors`.
            thresholds = dig(self.spec, _TOLERATIONS, "instanceConfig") or {}
            if lowered := {name: int(count) for name in _THRESHOLDS if int(thresholds.get(name, 0)) > int(count)}:
                patch[_TOLERATIONS] = {"instanceConfig": lowered}
        return patch

    def redirected(self, arguments: list[str] | None, environment: dict[str, str]) -> Self:
        spec = merge(self.spec, {} if arguments is None else {"driverArgs": arguments})
        for role, prefix in conf_only.ENVIRONMENT_PREFIXES.items():
            for name, value in environment.items():
                for container in dig(spec, f"{role}Spec", "podTemplateSpec", "spec", "containers") or []:
                    if "env" in container:
                        container["env"] = [entry for entry in container["env"] if entry.get("name") != name]
                spec.setdefault("sparkConf", {}).pop(f"spark.kubernetes.{role}.secretKeyRef.{name}", None)
                spec["sparkConf"][prefix + name] = value
        return replace(self, spec=spec)

    def run_once(self, most_seconds: float | None) -> Json:
        # sparktune waits for the executors itself, and needs the driver's pod for its log.
        dropped = dict.fromkeys(
            ("restartConfig", "instanceConfig", "ttlAfterStopMillis", "resourceRetainDurationMillis")
        )
        spec: Json = merge(
            self.spec, dict.fromkeys(_ROUTES) | {_TOLERATIONS: dropped | {"resourceRetainPolicy": "Always"}}
        )
        # A template in the spec would take the place of one that the job names in a file.
        in_file = "spark.kubernetes.driver.podTemplateFile" in self.application.conf
        if most_seconds is not None and (dig(spec, "driverSpec", "podTemplateSpec") or not in_file):
            pod = spec.setdefault("driverSpec", {}).setdefault("podTemplateSpec", {}).setdefault("spec", {})
            pod["activeDeadlineSeconds"] = max(1, int(min(most_seconds, pod.get("activeDeadlineSeconds", math.inf))))
        return spec

    @classmethod
    def job_of(cls, run: Json) -> str | None:
        metadata, spec = run["metadata"], run.get("spec") or {}
        name = metadata.get("generateName", "").rstrip("-.") or metadata.get("name", "")
        return job_name(
            name, _files(spec)[0], spec.get("mainClass") if spec.get("jars") else None, spec.get("driverArgs", [])
        )

    @classmethod
    def state_of(cls, run: Json) -> RunState:
        status = run.get("status") or {}
        history = status.get("stateTransitionHistory") or {}
        ending: Json | None = None
        # The current state ends up saying only that the resources are released, so the outcome is in the history.
        for state in [*(history[number] for number in sorted(history, key=int)), status.get("currentState") or {}]:
            if (summary := state.get("currentStateSummary")) == "ScheduledToRestart":
                ending = None
            elif summary in _ENDINGS:
                ending = ending or state
        failure = _ENDINGS[ending["currentStateSummary"]] if ending else None
        if failure and "OOMKilled" in str(dig(ending, "lastObservedDriverStatus", "containerStatuses")):
            failure = "OOMKilled"
        phase: Phase = "Failed" if failure else "Completed" if ending else "Active" if status else "New"
        attempt = dig(status, "currentAttemptSummary", "attemptInfo", "id") or 0
        return RunState(
            phase,
            message=dig(ending, "message") or "" if status else "Check that Apache's operator watches this namespace.",
            failure=failure,
            submission_id=f"{run['metadata'].get('uid')}-{attempt}" if status else None,
            application_id=dig(run, "spec", "sparkConf", "spark.app.id") or _application_id(run["metadata"], attempt),
            restarted=attempt > 0,
            retried=attempt > 0,
        )


def _files(spec: Json) -> list[str]:
    """Returns the main file, and then the others that are listed with it."""
    return str(spec.get("jars") or spec.get("pyFiles") or spec.get("sparkRFiles") or "").split(",")


def _application_id(metadata: Json, attempt: int) -> str:
    """The status does not hold the id, so this works it out as the operator does."""
    if len(plain := f"{metadata['name']}-{attempt}") <= _LONGEST_ID:
        return plain
    hashed = hashlib.sha256(f"{metadata['namespace']}/{metadata['name']}/{attempt}".encode()).hexdigest()
    return f"{plain[:9]}-{np.base_repr(int(hashed, 16), 36).lower()[:36]}"
