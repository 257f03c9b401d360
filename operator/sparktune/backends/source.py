"""The application being tuned, as it was when it was read."""

import json
import re
from dataclasses import dataclass, field

from sparktune.backends import kueue
from sparktune.backends.tracking import untracked
from sparktune.errors import UserError
from sparktune.spark import units
from sparktune.spark.application import ROLES, WHOLE_NUMBER_FIELDS, Application, Json, dig, merge

LARGEST_SPEC_BYTES = 256 * 1024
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
_LISTS_OF_MAPS = {"sidecars", "containers", "initContainers", "tolerations", "env"}
_STREAMING = re.compile(r"[./]streaming[./]|spark-streaming")
# Other streaming keys turn up in the defaults that a team gives all of its jobs.
_STREAMING_KEYS = re.compile(
    r"spark\.streaming\.|spark\.sql\.streaming\.(checkpointLocation|stateStore\.|continuous\.)"
)
_SERVERS = re.compile(
    r"\.(HiveThriftServer2|SparkConnectServer|HistoryServer)$|^org\.apache\.(kyuubi\.engine|livy\.rsc)\."
)


@dataclass(frozen=True)
class Source:
    spec: Json
    kind: str = "SparkApplication"
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, manifest: Json, kueue_workload: Json | None = None) -> "Source":
        """From a SparkApplication or ScheduledSparkApplication, whether saved or live."""
        kind = manifest["kind"]
        spec = dig(manifest, "spec", "template") if kind == "ScheduledSparkApplication" else manifest.get("spec")
        if not isinstance(spec, dict):
            raise UserError("InvalidApplication", f"the {kind} has no application spec")
        if len(json.dumps(spec, default=str)) > LARGEST_SPEC_BYTES:
            raise UserError("TooLarge", f"the application's spec is over the limit of {LARGEST_SPEC_BYTES // 1024} KiB")
        labels, annotations = (untracked(dig(manifest, "metadata", name)) for name in ("labels", "annotations"))
        # Merging drops the nulls that YAML's empty fields and Kubeflow's webhook leave.
        spec = _with_schema_types(merge({}, spec))
        return cls(kueue.before_admission(spec, manifest, kueue_workload), kind, labels, annotations)

    def result_patch(self, spec_patch: Json) -> Json:
        if not spec_patch:
            return {}
        return {"spec": {"template": spec_patch} if self.kind == "ScheduledSparkApplication" else spec_patch}


def check_tunable(app: Application, known_to_end: bool = False) -> None:
    required = ["mainApplicationFile", *([] if app.local_threads else ["type", "sparkVersion"])]
    if missing := [name for name in required if not app.spec.get(name)]:
        raise UserError("InvalidApplication", f"the application lacks {', '.join(missing)}")
    if dig(app.spec, "restartPolicy", "type") == "Always":
        raise UserError("NeverEnds", "restartPolicy Always means that the job never ends, so it cannot be timed")
    if not known_to_end and (sign := _sign_of_no_end(app)):
        raise UserError(
            "NeverEnds",
            f"this is {sign}, and only a job that ends can be timed. If it does end, "
            "set workload.runsToCompletion to true in its SparkTuningJob",
        )
    if not app.local_threads and app.spec.get("mode", "cluster") != "cluster":
        raise UserError("InvalidApplication", "only applications in cluster mode can be tuned")


def _sign_of_no_end(app: Application) -> str | None:
    main_class, arguments = str(app.spec.get("mainClass", "")), app.spec.get("arguments", [])
    if _SERVERS.search(main_class):
        return "a server, going by its main class"
    if "hudi" in main_class.lower() and (flags := {"--continuous", "--service"} & {*arguments}):
        return f"a streaming job, going by its argument {flags.pop()}"
    if key := next(filter(_STREAMING_KEYS.match, app.conf), None):
        return f"a streaming job, going by {key}"
    if any(map(_STREAMING.search, [app.main_file, main_class, *(dig(app.spec, "deps", "packages") or [])])):
        return "a streaming job, going by its class, file or packages"
    return None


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


def _check_shapes(value: Json, where: str = "") -> None:
    """Of the fields that sparktune reads. A job's template has no schema, so nothing else has looked at them."""
    for name, item in value.items():
        if name in _MAPS and not isinstance(item, dict):
            raise UserError("InvalidApplication", f"the application's {where}{name} must be a map")
        of_maps = name in _LISTS_OF_MAPS
        if (of_maps or name in ("arguments", "packages")) and not isinstance(item, list):
            raise UserError("InvalidApplication", f"the application's {where}{name} must be a list")
        if of_maps and not all(isinstance(each, dict) for each in item):
            raise UserError("InvalidApplication", f"the application's {where}{name} must be a list of maps")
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
