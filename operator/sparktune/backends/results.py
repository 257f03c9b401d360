"""Writes the files in which settings are published."""

import json
import re

import yaml

from sparktune.backends.base import Backend, ResourceBackend
from sparktune.search.plan import Plan
from sparktune.spark.catalogue import CATALOGUE, PARALLELISM, Settings
from sparktune.spark.command_line import flags
from sparktune.spark.edits import complete

PATCH_FILE, FLAGS_FILE = "patch.yaml", "flags.txt"
_ENDS_A_KEY = r"[\s=:#!]"
_LOST_AT_START = r"^[ =:]"


def result_files(source: Backend, plan: Plan, settings: Settings) -> dict[str, str]:
    conf = result_conf(plan, settings)
    files = {
        "spark-defaults.conf": properties_text(conf),
        "conf.json": json.dumps(conf, indent=2, sort_keys=True) + "\n",
        FLAGS_FILE: f"{result_flags(plan, settings)}\n",
    }
    if isinstance(source, ResourceBackend):
        files[PATCH_FILE] = yaml.safe_dump(source.manifest_patch(settings and plan.with_bounds(settings)))
    return files


def result_flags(plan: Plan, settings: Settings) -> str:
    return flags(result_conf(plan, settings) if settings else {})


def result_conf(plan: Plan, settings: Settings) -> Settings:
    if settings:
        return complete(plan.original, plan.with_bounds(settings))
    # Defaults that Spark works out for itself stay unwritten, so that they keep following the job.
    return {
        key: parameter.baseline_text
        for key, parameter in plan.space.parameters.items()
        if key in plan.original.conf or (key != PARALLELISM and key in CATALOGUE and CATALOGUE[key].default)
    }


def properties_text(conf: Settings) -> str:
    """Returns a spark-defaults.conf, escaped for Java's Properties so that no value can start a new line or key."""
    lines = (f"{_escaped(key, _ENDS_A_KEY)} {_escaped(value, _LOST_AT_START)}\n" for key, value in sorted(conf.items()))
    return "".join(lines)


def _escaped(text: str, special: str) -> str:
    return re.sub(rf"[\\\x00-\x1f]|{special}", lambda match: f"\\u{ord(match[0]):04x}", text)
