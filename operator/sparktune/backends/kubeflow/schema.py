"""Checks the shape of a SparkApplication's spec. A job's template has no schema, so nothing else has done so."""

import re

from sparktune.errors import UserError
from sparktune.spark import units
from sparktune.spark.application import ROLES
from sparktune.spark.documents import Json

WHOLE_NUMBER_FIELDS = {"cores", "instances", "minExecutors", "initialExecutors", "maxExecutors"}
_SECTIONS = {*ROLES, "deps", "dynamicAllocation", "template", "spec", "metadata", "resources"}
_CONF_MAPS = {"sparkConf", "hadoopConf"}
_MAPS = _SECTIONS | _CONF_MAPS | {"labels", "annotations", "nodeSelector", "envVars", "limits", "requests"}
_LISTS_OF_MAPS = {"sidecars", "containers", "initContainers", "tolerations", "env"}


def _check_shapes(value: Json, where: str = "") -> None:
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


def with_schema_types(spec: Json) -> Json:
    """Makes each value text or a number as Kubeflow's schema wants it, whichever YAML took it for."""
    _check_shapes(spec)
    for name in spec.keys() & _CONF_MAPS:
        spec[name] = {str(key): units.conf_text(value) for key, value in spec[name].items()}
    if "arguments" in spec:
        spec["arguments"] = [units.conf_text(value) for value in spec["arguments"]]
    text_fields = {"sparkVersion", "pythonVersion", "memoryOverheadFactor"}
    text_fields |= {"coreRequest", "coreLimit", "memory", "memoryOverhead", "memoryLimit"}
    for place in (spec, spec.get("dynamicAllocation", {}), *(spec.get(role, {}) for role in ROLES)):
        whole = [name for name in place.keys() & WHOLE_NUMBER_FIELDS if re.fullmatch(r"\d+(\.0)?", str(place[name]))]
        place |= {name: int(float(place[name])) for name in whole}
        place |= {name: str(place[name]) for name in place.keys() & text_fields}
    return spec
