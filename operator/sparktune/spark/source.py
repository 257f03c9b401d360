"""The application being tuned, as it was when it was read, and the trials cloned from it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from sparktune.errors import Refusal
from sparktune.spark import units
from sparktune.spark.application import API_VERSION, ROLES, WHOLE_NUMBER_FIELDS, Application, Json, dig, merge

LARGEST_SPEC_BYTES = 256 * 1024
# What deployment tools use to claim an object, and what Kubeflow and Kueue put on one particular run.
_NOT_INHERITED = re.compile(
    r"([\w.-]+\.)?(argoproj\.io|fluxcd\.io|helm\.sh|kapp\.k14s\.io|kubectl\.kubernetes\.io|sparktune\.dev)/.*"
    r"|sparkoperator\.k8s\.io/.*|app\.kubernetes\.io/(instance|managed-by|version)|heritage|release|chart"
    r"|kueue\.x-k8s\.io/(prebuilt-workload-name|job-uid|workload)|yunikorn\.apache\.org/app-id|applicationId"
    r"|scheduling\.(k8s\.io|volcano\.sh)/group-name"
)
_ONE_RUN_ONLY = (
    "spark.app.id",
    "spark.kubernetes.driver.pod.name",
    "spark.kubernetes.executor.podNamePrefix",
)
# Otherwise Spark starts on some of its executors, and the queue shows up as run time. It is the
# operator's pending timeout that ends the wait, and names the cause.
_WAIT_FOR_ALL_EXECUTORS = {
    "spark.scheduler.minRegisteredResourcesRatio": "1.0",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "86400s",
}
_SECTIONS = {*ROLES, "deps", "dynamicAllocation", "template", "spec", "metadata", "resources"}
_MAPS = _SECTIONS | {
    "sparkConf",
    "hadoopConf",
    "labels",
    "annotations",
    "nodeSelector",
    "envVars",
    "limits",
    "requests",
}
_LISTS_OF_MAPS = {"sidecars", "containers", "tolerations", "env"}
_STREAMING = re.compile(r"[./]streaming[./]|spark-streaming")


@dataclass(frozen=True)
class Source:
    spec: Json
    kind: str = "SparkApplication"
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, manifest: Json) -> "Source":
        """From a SparkApplication or ScheduledSparkApplication, whether saved or live."""
        kind = manifest["kind"]
        spec = dig(manifest, "spec", "template") if kind == "ScheduledSparkApplication" else manifest.get("spec")
        if not isinstance(spec, dict):
            raise Refusal("InvalidApplication", f"the {kind} has no application spec")
        if len(json.dumps(spec, default=str)) > LARGEST_SPEC_BYTES:
            raise Refusal("TooLarge", f"the application's spec is over the limit of {LARGEST_SPEC_BYTES // 1024} KiB")
        labels, annotations = (_inherited(dig(manifest, "metadata", name)) for name in ("labels", "annotations"))
        # Merging drops the nulls that YAML's empty fields and Kubeflow's webhook leave.
        return cls(_with_schema_types(merge({}, spec)), kind, labels, annotations)

    def result_patch(self, spec_patch: Json) -> Json:
        if not spec_patch:
            return {}
        return {"spec": {"template": spec_patch} if self.kind == "ScheduledSparkApplication" else spec_patch}


def check_tunable(app: Application) -> None:
    required = ["mainApplicationFile", *([] if app.local_threads else ["type", "sparkVersion"])]
    if missing := [name for name in required if not app.spec.get(name)]:
        raise Refusal("InvalidApplication", f"the application lacks {', '.join(missing)}")
    if dig(app.spec, "restartPolicy", "type") == "Always":
        raise Refusal("NeverEnds", "restartPolicy Always means that the job never ends, so it cannot be timed")
    signs = [key for key in app.conf if key.startswith(("spark.streaming.", "spark.sql.streaming."))]
    code = [app.main_file, str(app.spec.get("mainClass", "")), *(dig(app.spec, "deps", "packages") or [])]
    signs += ["its class, file or packages" for name in code if _STREAMING.search(name)]
    if signs:
        raise Refusal("NeverEnds", f"this is a streaming job, going by {signs[0]}; only jobs that end can be timed")
    if not app.local_threads and app.spec.get("mode", "cluster") != "cluster":
        raise Refusal("InvalidApplication", "only applications in cluster mode can be tuned")


def trial_manifest(source: Source, app: Application, name: str, labels: dict[str, str]) -> Json:
    """A SparkApplication that collides with nothing, runs once, and stays until it has been read."""
    spec = merge(
        app.spec,
        {
            "mode": "cluster",
            "restartPolicy": None,
            "timeToLiveSeconds": None,
            "suspend": None,
            "driver": {"podName": None},
            "executor": {},
            "sparkConf": dict.fromkeys(_ONE_RUN_ONLY) | _WAIT_FOR_ALL_EXECUTORS,
        },
    )
    spec["restartPolicy"] = {"type": "Never"}
    for role in ROLES:
        template_metadata = dig(spec, role, "template", "metadata") or {}
        template_metadata.pop("name", None)
        for place in (spec[role], template_metadata):
            place |= {part: _inherited(place[part]) for part in ("labels", "annotations") if part in place}
    metadata = {"name": name, "labels": source.labels | labels, "annotations": source.annotations}
    return {"apiVersion": API_VERSION, "kind": "SparkApplication", "metadata": metadata, "spec": spec}


def with_environment(app: Application, environment: dict[str, str]) -> Application:
    """Sets variables in both roles, in place of any that the job gives the same name."""
    if not environment:
        return app
    spec = merge(app.spec, {role: {} for role in ROLES})
    edited = Application(spec, app.local_threads)
    for role, prefix in (("driver", "spark.kubernetes.driverEnv."), ("executor", "spark.executorEnv.")):
        for place in (spec[role], edited.containers(role)[0]):
            if "env" in place:
                place["env"] = [entry for entry in place["env"] if entry.get("name") not in environment]
        for name in environment:
            (spec[role].get("envVars") or {}).pop(name, None)
            (spec[role].get("envSecretKeyRefs") or {}).pop(name, None)
            spec.get("sparkConf", {}).pop(f"spark.kubernetes.{role}.secretKeyRef.{name}", None)
        # `env` needs Kubeflow's webhook, and a redirect that was silently dropped would write to
        # production. Spark itself applies these keys.
        spec.setdefault("sparkConf", {}).update({prefix + name: value for name, value in environment.items()})
        spec[role]["env"] = spec[role].get("env", []) + [{"name": n, "value": v} for n, v in environment.items()]
    return Application(spec, app.local_threads)


def _inherited(metadata: dict[str, Any] | None) -> dict[str, str]:
    return {k: units.conf_text(v) for k, v in (metadata or {}).items() if not _NOT_INHERITED.fullmatch(k)}


def _check_shapes(value: Json, where: str = "") -> None:
    """Of the fields that sparktune reads. A job's template has no schema, so nothing else has looked at them."""
    for name, item in value.items():
        if name in _MAPS and not isinstance(item, dict):
            raise Refusal("InvalidApplication", f"the application's {where}{name} must be a map")
        of_maps = name in _LISTS_OF_MAPS
        if (of_maps or name in ("arguments", "packages")) and not isinstance(item, list):
            raise Refusal("InvalidApplication", f"the application's {where}{name} must be a list")
        if of_maps and not all(isinstance(each, dict) for each in item):
            raise Refusal("InvalidApplication", f"the application's {where}{name} must be a list of maps")
        for part in item if of_maps else [item] if name in _SECTIONS else []:
            _check_shapes(part, f"{where}{name}.")


def _with_schema_types(spec: Json) -> Json:
    """Text where Kubeflow's schema wants text and numbers where it wants numbers, however YAML had them."""
    _check_shapes(spec)
    for name in spec.keys() & {"sparkConf", "hadoopConf"}:
        spec[name] = {str(key): units.conf_text(value) for key, value in spec[name].items()}
    if "arguments" in spec:
        spec["arguments"] = [units.conf_text(value) for value in spec["arguments"]]
    text_fields = {"sparkVersion", "pythonVersion", "memoryOverheadFactor"}
    text_fields |= {"coreRequest", "coreLimit", "memory", "memoryOverhead", "memoryLimit"}
    for place in (spec, spec.get("dynamicAllocation", {}), *(spec.get(role, {}) for role in ROLES)):
        place |= {name: int(place[name]) for name in place.keys() & WHOLE_NUMBER_FIELDS if str(place[name]).isdigit()}
        place |= {name: str(place[name]) for name in place.keys() & text_fields}
    return spec
