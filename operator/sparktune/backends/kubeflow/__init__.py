"""Reads and edits the Kubeflow Spark operator's SparkApplications and ScheduledSparkApplications."""

import math
import re
from dataclasses import replace
from typing import Self

from sparktune.backends.base import GANG_SIZE, PLACEMENT, Failure, Phase, ResourceBackend, RunState
from sparktune.backends.conf_only import ENVIRONMENT_PREFIXES
from sparktune.backends.kubeflow import kueue
from sparktune.backends.kubeflow.schema import WHOLE_NUMBER_FIELDS, with_schema_types
from sparktune.errors import UserError
from sparktune.kube.client import Cluster, Kind
from sparktune.spark import units
from sparktune.spark.application import ROLES, Application, PodShape
from sparktune.spark.catalogue import ALIASES, INSTANCES, Settings
from sparktune.spark.documents import Json, dig, merge
from sparktune.spark.edits import with_settings

_API_VERSION = "sparkoperator.k8s.io/v1beta2"
_POD_FIELDS = {
    "cores": "spark.{}.cores",
    "memory": "spark.{}.memory",
    "memoryOverhead": "spark.{}.memoryOverhead",
    "coreRequest": "spark.kubernetes.{}.request.cores",
    "coreLimit": "spark.kubernetes.{}.limit.cores",
}
# These typed fields beat the same key in sparkConf. Those of dynamic allocation count only while it is enabled.
_TYPED = {key.format(role): (role, name) for role in ROLES for name, key in _POD_FIELDS.items()}
_TYPED[INSTANCES] = ("executor", "instances")
_ALLOCATION = {
    f"spark.dynamicAllocation.{name}": ("dynamicAllocation", name)
    for name in ("enabled", "minExecutors", "initialExecutors", "maxExecutors")
}
_JAVA_OPTIONS = {f"spark.{role}.extraJavaOptions": (role, "javaOptions") for role in ROLES}
_PHASES: dict[str, Phase] = {
    "": "New",
    "SUSPENDED": "Queued",
    "SUSPENDING": "Queued",
    "RESUMING": "Queued",
    "COMPLETED": "Completed",
    "FAILED": "Failed",
}
# The first of these that the error message holds tells how the run failed.
_FAILURES: dict[str, Failure] = {
    "spark-submit": "Submission",
    "OOMKilled": "OOMKilled",
    "pod not found": "Evicted",
    "ExitCode: 143": "Evicted",
    "ExitCode: 137": "Killed",
    "driver": "Driver",
}


class Kubeflow(ResourceBackend):
    RUN = Kind(_API_VERSION, "SparkApplication")
    SCHEDULE = Kind(_API_VERSION, "ScheduledSparkApplication")
    RUN_LABEL = "sparkoperator.k8s.io/app-name"
    OPERATOR = "Kubeflow's Spark operator"

    @classmethod
    def cleaned(cls, spec: Json, manifest: Json, cluster: Cluster | None) -> Json:
        return kueue.before_admission(with_schema_types(spec), manifest, cluster)

    def validate(self) -> None:
        if missing := [name for name in ("mainApplicationFile", "type", "sparkVersion") if not self.spec.get(name)]:
            raise UserError("InvalidApplication", f"the application lacks {', '.join(missing)}")
        if dig(self.spec, "restartPolicy", "type") == "Always":
            raise UserError("NeverEnds", "restartPolicy Always means that the job never ends, so it cannot be timed")
        if self.spec.get("mode", "cluster") != "cluster":
            raise UserError("InvalidApplication", "only applications in cluster mode can be tuned")

    def read(self) -> Application:
        spec, text = self.spec, str(self.spec)
        conf = {key: units.conf_text(value) for key, value in (spec.get("sparkConf") or {}).items()}
        if (factor := spec.get("memoryOverheadFactor")) is not None:
            conf.setdefault("spark.kubernetes.memoryOverheadFactor", str(factor))
        for key, path in (self._typed_fields | _JAVA_OPTIONS).items():
            if (value := dig(spec, *path)) is not None:
                conf[key] = units.conf_text(value)
        deps = [item for name in ("jars", "packages", "pyFiles", "archives") for item in dig(spec, "deps", name) or []]
        java_options = dig(spec, "monitoring", "prometheus") or re.search("JAVA_TOOL_OPTIONS|JAVA_OPT", text)
        gang_size = GANG_SIZE.search(f"{self.annotations}{text}") or dig(spec, "batchSchedulerOptions", "resources")
        return Application(
            conf=conf,
            main_file=str(spec.get("mainApplicationFile") or ""),
            main_class=spec.get("mainClass") and str(spec["mainClass"]),
            arguments=spec.get("arguments", []),
            dependencies=list(map(str, deps)),
            image=spec.get("image"),
            spark_version=spec.get("sparkVersion"),
            pods={role: self._pod(role) for role in ROLES},
            # Kubeflow's webhook stores one instance, except under its own dynamic allocation.
            default_executors=0 if dig(spec, "dynamicAllocation", "enabled") else 1,
            launcher_sets_java_options=bool(java_options),
            gang_scheduled=bool(gang_size),
            requests_gpus=any(dig(spec, role, "gpu") for role in ROLES),
        )

    def conf_patch(self, conf: dict[str, str | None]) -> Json:
        patch: Json = {}
        for key, value in conf.items():
            stale = [alias for alias, current in ALIASES.items() if current == key]
            # A typed field is written even where the manifest has none. The live object may have one
            # that Kubeflow's webhook stored, and that would beat sparkConf.
            if key in self._typed_fields and value is not None:
                section, name = self._typed_fields[key]
                typed = value == "true" if name == "enabled" else int(value) if name in WHOLE_NUMBER_FIELDS else value
                patch.setdefault(section, {})[name] = typed
                stale.append(key)
            else:
                patch.setdefault("sparkConf", {})[key] = value
                for section, name in _overriding_fields(key):
                    if dig(self.spec, section, name) is not None:
                        patch.setdefault(section, {})[name] = None
            for copy in (self.spec.get("sparkConf") or {}).keys() & stale:
                patch.setdefault("sparkConf", {})[copy] = None
        return patch

    def settings_patch(self, settings: Settings) -> Json:
        patch = super().settings_patch(settings)
        for role, pod in with_settings(self.application, settings).pods.items():
            if pod.memory_limit_mib != self.application.pods[role].memory_limit_mib:
                patch.setdefault(role, {})["memoryLimit"] = f"{pod.memory_limit_mib}m"
        return patch

    def redirected(self, arguments: list[str] | None, environment: dict[str, str]) -> Self:
        spec = merge(self.spec, {} if arguments is None else {"arguments": arguments})
        for role, prefix in ENVIRONMENT_PREFIXES.items():
            for name, value in environment.items():
                own, conf = spec.setdefault(role, {}), spec.setdefault("sparkConf", {})
                for place in (own, _containers(spec, role)[0]):
                    if "env" in place:
                        place["env"] = [entry for entry in place["env"] if entry.get("name") != name]
                for variables in (own.get("envVars"), own.get("envSecretKeyRefs")):
                    (variables or {}).pop(name, None)
                conf.pop(f"spark.kubernetes.{role}.secretKeyRef.{name}", None)
                # `env` needs Kubeflow's webhook, and a redirect that was silently dropped would write to
                # production. Spark itself applies the key in sparkConf.
                conf[prefix + name] = value
                own.setdefault("env", []).append({"name": name, "value": value})
        return replace(self, spec=spec)

    def run_once(self, most_seconds: float | None) -> Json:
        dropped = dict.fromkeys(("restartPolicy", "timeToLiveSeconds", "suspend"))
        spec: Json = merge(self.spec, dropped | {"mode": "cluster", "driver": {"podName": None}, "executor": {}})
        for role in ROLES:
            (dig(spec, role, "template", "metadata") or {}).pop("name", None)
        # Kubeflow takes no pod template for Spark 2.
        if most_seconds is not None and not str(spec.get("sparkVersion")).startswith("2."):
            pod = spec["driver"].setdefault("template", {}).setdefault("spec", {})
            pod.setdefault("containers", [{"name": "spark-kubernetes-driver"}])
            pod["activeDeadlineSeconds"] = max(1, int(min(most_seconds, pod.get("activeDeadlineSeconds", math.inf))))
        return spec | {"restartPolicy": {"type": "Never"}}

    @classmethod
    def state_of(cls, run: Json) -> RunState:
        status = run.get("status") or {}
        state, error = (dig(status, "applicationState", name) or "" for name in ("state", "errorMessage"))
        restarts = (status.get("executionAttempts") or 0) - 1
        # Suspending a run and resuming it are two edits of its spec. Any other restart follows a failure.
        suspensions = ((dig(run, "metadata", "generation") or 1) - 1) // 2
        return RunState(
            phase=_PHASES.get(state, "Active"),
            message=error if state else "Check that Kubeflow's spark.jobNamespaces includes this namespace.",
            failure=next((failure for sign, failure in _FAILURES.items() if sign in error), None),
            submission_id=status.get("submissionID") or None,
            application_id=status.get("sparkApplicationId"),
            restarted=restarts > 0,
            retried=restarts > suspensions and dig(run, "spec", "restartPolicy", "type") == "OnFailure",
        )

    @property
    def _typed_fields(self) -> dict[str, tuple[str, str]]:
        return _TYPED | _ALLOCATION if dig(self.spec, "dynamicAllocation", "enabled") else _TYPED

    def _pod(self, role: str) -> PodShape:
        own, (main, *others) = self.spec.get(role) or {}, _containers(self.spec, role)
        places = [own, dig(own, "template", "spec") or {}]
        init_containers = [container for place in places for container in place.get("initContainers") or []]
        # An init container that is always restarted is a sidecar, and lasts as long as the pod.
        native = [container for container in init_containers if container.get("restartPolicy") == "Always"]
        return PodShape(
            container=main,
            sidecars=[*others, *(own.get("sidecars") or []), *native],
            memory_limit_mib=_memory_limit_mib(own.get("memoryLimit") or 0, role),
            placements=[{name: place.get(name) for name in PLACEMENT} for place in (self.spec, *places)],
            image=own.get("image"),
            environment=str([own.get("env"), own.get("envVars"), main.get("env")]),
        )


def _containers(spec: Json, role: str) -> list[Json]:
    """Returns the pod template's containers, with Spark's first."""
    listed: list[Json] = dig(spec, role, "template", "spec", "containers") or [{}]
    return sorted(listed, key=lambda container: container.get("name") != f"spark-kubernetes-{role}")


def _memory_limit_mib(limit: object, role: str) -> int:
    """Kubeflow turns Spark's suffixes into Kubernetes' binary ones, and then reads the limit as a quantity."""
    quantity = re.sub(r"(?<=\d)([kmgtp])b?$", lambda match: f"{match[1].upper()}i", str(limit).strip(), flags=re.I)
    try:
        return int(units.quantity(quantity) / units.MIB)
    except ValueError as error:
        raise UserError("InvalidApplication", f"the job's {role}.memoryLimit is invalid: {error}") from None


def _overriding_fields(key: str) -> list[tuple[str, str]]:
    """Returns the other fields that Kubeflow turns into this key. They are passed after sparkConf, and so win."""
    if key.startswith("spark.hadoop."):
        return [("hadoopConf", key.removeprefix("spark.hadoop.")), ("hadoopConf", key)]
    return [_JAVA_OPTIONS[key]] if key in _JAVA_OPTIONS else []
