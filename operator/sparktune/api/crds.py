"""Builds the CustomResourceDefinitions from the models and the settings catalogue."""

from sparktune.api.base import GROUP, VERSION, Model, plural, rules
from sparktune.api.history import HistorySpec
from sparktune.api.job import FROZEN_ONCE_STARTED, JobSpec
from sparktune.api.model import ModelSpec
from sparktune.api.policy import PolicySpec, PolicyStatus
from sparktune.api.status import JobStatus
from sparktune.api.trial import TrialSpec, TrialStatus
from sparktune.spark.catalogue import CATALOGUE, Setting
from sparktune.spark.documents import Json

_MESSAGE = {"Message": '.status.conditions[?(@.type=="Ready")].message'}


def definitions(application_kinds: list[tuple[str, str]]) -> list[Json]:
    """`application_kinds` are the groups and kinds that an `applicationRef` may name."""
    return [_job(application_kinds), _trial(), _model(), _policy(), _history()]


def _with_parameters(model: type[Model]) -> Json:
    spec = _schema(model, defaults=True)
    generated = spec["properties"]["parameters"]
    spec["properties"]["parameters"] = {
        "description": generated["description"],
        "type": "object",
        "default": {},
        "maxProperties": generated["maxProperties"],
        "properties": {key: _parameter(setting) for key, setting in CATALOGUE.items()},
        # Other keys reach the operator, which accepts them or names the nearest right one.
        "x-kubernetes-preserve-unknown-fields": True,
    }
    return spec


def _job(application_kinds: list[tuple[str, str]]) -> Json:
    started = "has(oldSelf.status) && has(oldSelf.status.trials) && oldSelf.status.trials > 0"
    message = "cannot change once trials have run, as it would invalidate them; create a new job"
    frozen = [
        (f"!({started}) || self.spec.{name} == oldSelf.spec.{name}", f"spec.{name} {message}")
        for name in FROZEN_ONCE_STARTED
    ]
    columns = {
        "Phase": ".status.phase",
        "Steps": ".status.steps",
        "Baseline": ".status.baseline.duration",
        "Best": ".status.best.duration",
        "Speedup": ".status.speedup",
        "Saving": ".status.saving",
        "Verdict": ".status.verdict",
    }
    parts = {"spec": _with_parameters(JobSpec), "status": _schema(JobStatus)}
    reference = parts["spec"]["properties"]["workload"]["properties"]["applicationRef"]["properties"]
    for name, values in zip(("apiGroup", "kind"), zip(*application_kinds, strict=True), strict=True):
        reference[name]["enum"] = list(dict.fromkeys(values))
    about = "A SparkTuningJob tunes one Spark job by running it with different settings."
    return _definition("SparkTuningJob", "stj", about, parts, columns, _MESSAGE, rules(*frozen))


def _trial() -> Json:
    columns = {
        "Role": ".spec.role",
        "Outcome": ".status.outcome",
        "Cause": ".status.cause",
        "Seconds": ".status.seconds",
        "Cost": ".status.cost",
        "Load": ".spec.load.mean[0]",
    }
    wide = {"Origin": ".spec.origin", "Disturbed": ".status.disturbed", "Settings": ".spec.settings"}
    parts = {"spec": _schema(TrialSpec), "status": _schema(TrialStatus)}
    return _definition("SparkTuningTrial", "stt", "A trial is one run of a SparkTuningJob.", parts, columns, wide)


def _model() -> Json:
    parts: Json = {"spec": _schema(ModelSpec) | {"default": {}}}
    about = "A model keeps past runs and trained weights, so that later tunings can learn from them."
    return _definition("SparkTuningModel", "stm", about, parts, {"Runs": ".spec.runs"}, {})


def _policy() -> Json:
    columns = {
        "Mode": ".spec.mode",
        "Jobs": ".status.jobs",
        "Runs": ".status.runs",
        "Saved": ".status.saved",
        "Saving": ".status.saving",
        "Ready": '.status.conditions[?(@.type=="Ready")].status',
    }
    parts = {"spec": _with_parameters(PolicySpec), "status": _schema(PolicyStatus)}
    about = "A policy tunes recurring jobs from their production runs."
    return _definition("SparkTuningPolicy", "stp", about, parts, columns, _MESSAGE)


def _history() -> Json:
    columns = {"Job": ".spec.job", "State": ".spec.state", "Runs": ".spec.finished", "Saving": ".spec.saving"}
    about = "A history holds what a SparkTuningPolicy knows about one recurring job. sparktune writes it."
    parts = {"spec": _schema(HistorySpec)}
    return _definition("SparkTuningHistory", "sth", about, parts, columns, {"Message": ".spec.message"})


def _definition(
    kind: str,
    short_name: str,
    about: str,
    parts: Json,
    columns: dict[str, str],
    wide: dict[str, str],
    root_rules: Json | None = None,
) -> Json:
    printed: list[Json] = [{"name": name, "type": "string", "jsonPath": path} for name, path in columns.items()]
    printed.append({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})
    printed += [{"name": name, "type": "string", "jsonPath": path, "priority": 1} for name, path in wide.items()]
    envelope = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    root = {"description": about, "type": "object", "required": ["spec"], "properties": envelope | parts}
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": printed,
        **({"subresources": {"status": {}}} if "status" in parts else {}),
        "schema": {"openAPIV3Schema": root | (root_rules or {})},
    }
    names = {"kind": kind, "plural": plural(kind), "singular": kind.lower(), "shortNames": [short_name]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural(kind)}.{GROUP}", "annotations": {"helm.sh/resource-policy": "keep"}},
        "spec": {
            "group": GROUP,
            "names": names | {"categories": ["sparktune"]},
            "scope": "Namespaced",
            "versions": [version],
        },
    }


def _schema(model: type[Model], defaults: bool = False) -> Json:
    root = model.model_json_schema(by_alias=True)
    return _structural(root, root.pop("$defs", {}), defaults)


def _structural(schema: Json, named: Json, defaults: bool) -> Json:
    """Converts pydantic's JSON Schema to a Kubernetes structural schema, which has no references, unions or nulls."""
    schema = dict(schema)
    if "anyOf" in schema:
        schema = schema.pop("anyOf")[0] | schema
    if "$ref" in schema:
        schema = named[schema.pop("$ref").rpartition("/")[2]] | schema
    schema.pop("title", None)
    if not defaults or schema.get("default") is None:
        schema.pop("default", None)
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "exclusiveMinimum" in schema:
        schema |= {"minimum": schema["exclusiveMinimum"], "exclusiveMinimum": True}
    if schema.get("x-kubernetes-int-or-string"):
        del schema["type"]
    if schema.get("additionalProperties") is True:
        schema["x-kubernetes-preserve-unknown-fields"] = schema.pop("additionalProperties")
    for name in schema.keys() & {"items", "additionalProperties"}:
        schema[name] = _structural(schema[name], named, defaults)
    if "properties" in schema:
        given, schema["properties"] = schema["properties"], {}
        for name, field in given.items():
            schema["properties"][name] = _structural(field, named, defaults)
            # Filling optional sections makes an omitted field and its default equal in CEL.
            if defaults and "default" not in field and name not in schema.get("required", []):
                schema["properties"][name]["default"] = {}
    return schema


def _parameter(setting: Setting) -> Json:
    """Returns the schema of one entry of `parameters`."""
    properties: Json = {"pinned": {"type": "boolean"}}
    if not setting.numeric:
        return {"type": "object", "properties": properties}
    bound: Json
    if setting.unit:
        suffixes = "[kKmMgGtT]([bB]|i)?" if setting.kind == "size" else "(ms|s)"
        bound = {"type": "string", "pattern": f"^[0-9]{{1,9}}{suffixes}$", "maxLength": 12}
    else:
        floor, ceiling = setting.valid_range()
        bound = {"type": "integer" if setting.kind == "count" else "number", "minimum": floor, "maximum": ceiling}
    # Spark's sizes are all binary, so this CEL adds an `i` to read one as a Kubernetes quantity.
    low, high = (f"quantity(self.{end}.upperAscii().find('[0-9]+[KMGT]') + 'i')" for end in ("min", "max"))
    comparisons = {"size": f"{low}.compareTo({high}) <= 0", "time": "duration(self.min) <= duration(self.max)"}
    in_order = f"!has(self.min) || !has(self.max) || {comparisons.get(setting.kind, 'self.min <= self.max')}"
    pinned_or_ranged = "!has(self.pinned) || !self.pinned || !(has(self.min) || has(self.max))"
    checks = rules((in_order, "min is above max"), (pinned_or_ranged, "a pinned setting takes no min or max"))
    return {"type": "object", "properties": properties | {"min": bound, "max": dict(bound)}} | checks
