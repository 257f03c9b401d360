"""Changes an application's settings, together with everything that depends on them."""

import math
from dataclasses import replace

from sparktune.spark import catalogue as keys
from sparktune.spark import units
from sparktune.spark.application import ROLES, Application
from sparktune.spark.catalogue import SIZING, Settings
from sparktune.spark.footprint import off_heap_mib, overhead_mib, pod_size, pyspark_mib


def with_settings(app: Application, settings: Settings) -> Application:
    """Returns the changed application, in which a memory limit keeps its ratio to the pod's request."""
    changed, pods = replace(app, conf=app.conf | complete(app, settings)), dict(app.pods)
    for role in (role for role in ROLES if pods[role].memory_limit_mib):
        before, after = pod_size(app, role), pod_size(changed, role)
        if (growth := after.spark.memory_mib / before.spark.memory_mib) != 1:
            pods[role] = replace(pods[role], memory_limit_mib=math.ceil(before.memory_limit_mib * growth))
    return replace(changed, pods=pods)


def complete(app: Application, settings: Settings) -> Settings:
    """Returns `settings` and the Spark keys that must move with them."""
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
    if keys.MAX_EXECUTORS in settings:
        for key in (keys.INSTANCES, "spark.dynamicAllocation.minExecutors", "spark.dynamicAllocation.initialExecutors"):
            if app.count(key, 0) > int(settings[keys.MAX_EXECUTORS]):
                moved[key] = settings[keys.MAX_EXECUTORS]
    return _memory_outside_heap(app, settings) | settings | moved


def _memory_outside_heap(app: Application, settings: Settings) -> Settings:
    """A task keeps its share of this memory when the heap shrinks, and when more tasks share an executor."""
    if app.local_threads or not settings.keys() & SIZING:
        return {}
    resized = replace(app, conf=app.conf | settings)
    growth = max(1, resized.count(keys.EXECUTOR_CORES) / app.count(keys.EXECUTOR_CORES))
    shared = {keys.OFF_HEAP: off_heap_mib(app), keys.PYSPARK_MEMORY: pyspark_mib(app)} if growth > 1 else {}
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
