"""The files in which settings are published."""

import json

import yaml

from sparktune.backends.base import Backend
from sparktune.search.plan import Plan
from sparktune.spark.catalogue import Settings
from sparktune.spark.properties import properties_text
from sparktune.tuning.result import result_conf


def result_files(source: Backend, plan: Plan, settings: Settings) -> dict[str, str]:
    conf = result_conf(plan, settings)
    return {
        "spark-defaults.conf": properties_text(conf),
        "conf.json": json.dumps(conf, indent=2, sort_keys=True) + "\n",
        "patch.yaml": yaml.safe_dump(source.manifest_patch(settings and plan.with_bounds(settings))),
    }
