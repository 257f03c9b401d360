"""Settings as a merge patch on a SparkApplication's spec. Trials and the result use the same patch."""

import math

from sparktune.spark import units
from sparktune.spark.application import ROLES, WHOLE_NUMBER_FIELDS, Application, Json, dig
from sparktune.spark.catalogue import (
    CATALOGUE,
    EXECUTOR_CORES,
    INSTANCES,
    MAX_EXECUTORS,
    OFF_HEAP,
    PYSPARK_MEMORY,
    SIZING,
    Settings,
)
from sparktune.spark.footprint import off_heap_mib, overhead_mib, pod_size, pyspark_mib

_SET_OVERHEAD = ("mainApplicationFile", "sparkVersion")


def with_settings(app: Application, settings: Settings) -> Application:
    return app.patched(settings_patch(app, settings))


def settings_patch(app: Application, settings: Settings) -> Json:
    """Sets each key where it wins, removes its losing copies, and moves what depends on it."""
    patch = conf_patch(app, complete(app, settings))
    resized = app.patched(patch)
    for role in ROLES:
        before, after = pod_size(app, role), pod_size(resized, role)
        if dig(app.spec, role, "memoryLimit") and (growth := after.spark.memory_mib / before.spark.memory_mib) != 1:
            patch.setdefault(role, {})["memoryLimit"] = f"{math.ceil(before.memory_limit_mib * growth)}m"
    return patch


def complete(app: Application, settings: Settings) -> Settings:
    """`settings`, and the Spark keys that must move with them."""
    moved: Settings = {}
    for role in ROLES:
        if (key := f"spark.{role}.cores") not in settings:
            continue
        growth, size = int(settings[key]) / app.count(key), pod_size(app, role)
        if (request := f"spark.kubernetes.{role}.request.cores") in app.conf:
            moved[request] = units.cpu_text(size.spark.cores * growth)
        # This also beats a pod template's limit, which a merge patch could change only by
        # repeating the whole container, secrets and all.
        if size.core_limit:
            moved[f"spark.kubernetes.{role}.limit.cores"] = units.cpu_text(size.core_limit * growth)
    if MAX_EXECUTORS in settings:
        for key in (
            INSTANCES,
            "spark.dynamicAllocation.minExecutors",
            "spark.dynamicAllocation.initialExecutors",
        ):
            if app.count(key, 0) > int(settings[MAX_EXECUTORS]):
                moved[key] = settings[MAX_EXECUTORS]
    return _memory_outside_heap(app, settings) | settings | moved


def _memory_outside_heap(app: Application, settings: Settings) -> Settings:
    """A task keeps its share of this memory when the heap shrinks, and when more tasks share an executor."""
    if app.local_threads or not settings.keys() & SIZING:
        return {}
    resized = Application({"sparkConf": app.conf | settings} | {name: app.spec.get(name) for name in _SET_OVERHEAD})
    growth = max(1, resized.count(EXECUTOR_CORES) / app.count(EXECUTOR_CORES))
    shared = {OFF_HEAP: off_heap_mib(app), PYSPARK_MEMORY: pyspark_mib(app)} if growth > 1 else {}
    moved = {key: f"{math.ceil(mib * growth)}m" for key, mib in shared.items() if mib}
    for role in ROLES:
        factor, by_spark = f"spark.{role}.memoryOverheadFactor", overhead_mib(resized, role)
        # Each core has a Python or R worker of its own, which lives in the overhead.
        kept = math.ceil(overhead_mib(app, role) * (growth if role == "executor" and not app.on_jvm else 1))
        if factor in settings and float(settings[factor]) < float(app.value(factor) or 0):
            kept = by_spark
        # A factor is also written out as a size, since Kubeflow sizes a gang for YuniKorn or Volcano without it.
        if kept > by_spark or factor in settings:
            moved[f"spark.{role}.memoryOverhead"] = f"{max(kept, by_spark)}m"
    return moved


def conf_patch(app: Application, conf: Settings) -> Json:
    patch: Json = {}
    given = app.spec.get("sparkConf") or {}
    for key, value in conf.items():
        losing = list(CATALOGUE[key].aliases) if key in CATALOGUE else []
        # A typed field is written even where the manifest has none: the live object may have one
        # that Kubeflow's webhook stored, and it would beat sparkConf.
        if key in app.typed_fields:
            section, name = app.typed_fields[key]
            whole = name in WHOLE_NUMBER_FIELDS
            patch.setdefault(section, {})[name] = (
                value == "true" if name == "enabled" else int(value) if whole else value
            )
            losing.append(key)
        else:
            patch.setdefault("sparkConf", {})[key] = value
            for section, name in _rivals(key):
                if dig(app.spec, section, name) is not None:
                    patch.setdefault(section, {})[name] = None
        for copy in given.keys() & losing:
            patch.setdefault("sparkConf", {})[copy] = None
    return patch


def _rivals(key: str) -> list[tuple[str, str]]:
    """Other fields that Kubeflow turns into this key, after sparkConf."""
    if key.startswith("spark.hadoop."):
        return [("hadoopConf", key.removeprefix("spark.hadoop.")), ("hadoopConf", key)]
    return [(role, "javaOptions") for role in ROLES if key == f"spark.{role}.extraJavaOptions"]
