"""What the launchers share that describe a job by Spark's own settings and pod templates, with no typed sizes."""

import re

from sparktune.backends.base import GANG_SIZE, PLACEMENT
from sparktune.spark.application import ROLES, Application, PodShape
from sparktune.spark.catalogue import ALIASES, INSTANCES, Settings
from sparktune.spark.documents import Json, dig

ENVIRONMENT_PREFIXES = {"driver": "spark.kubernetes.driverEnv.", "executor": "spark.executorEnv."}
_DEFAULT_EXECUTORS = "2"


def application(conf: Settings, templates: dict[str, Json]) -> Application:
    """`templates` holds each role's pod, as far as it is known."""
    dynamic = conf.get("spark.dynamicAllocation.enabled", "").strip().lower() == "true"
    return Application(
        conf=({} if dynamic else {INSTANCES: _DEFAULT_EXECUTORS}) | conf,
        image=conf.get("spark.kubernetes.container.image"),
        pods={role: _pod(conf, role, dig(templates, role, "spec") or {}) for role in ROLES},
        default_executors=0,
        launcher_sets_java_options=bool(re.search("JAVA_TOOL_OPTIONS|JAVA_OPT", f"{templates}{conf}")),
        gang_scheduled=bool(GANG_SIZE.search(f"{templates}{conf}")) or any("podGroupTemplate" in key for key in conf),
        requests_gpus="/gpu" in str(templates),
    )


def conf_patch(spec: Json, conf: dict[str, str | None]) -> Json:
    stale = {alias: None for alias in spec.get("sparkConf") or {} if ALIASES.get(alias) in conf}
    return {"sparkConf": stale | conf} if conf else {}


def _pod(conf: Settings, role: str, pod: Json) -> PodShape:
    containers: list[Json] = pod.get("containers") or [{}]
    named = conf.get(f"spark.kubernetes.{role}.podTemplateContainerName")
    # In a template Spark takes the named container or the first. In a pod, its container has the role as an argument.
    main = min(containers, key=lambda each: ((each.get("args") or [""])[0] != role, each.get("name", "") != named))
    native = [each for each in pod.get("initContainers") or [] if each.get("restartPolicy") == "Always"]
    return PodShape(
        container=main,
        sidecars=[each for each in containers if each is not main] + native,
        placements=[{name: pod.get(name) for name in PLACEMENT}],
        image=conf.get(f"spark.kubernetes.{role}.container.image") or main.get("image"),
        environment=str(main.get("env")),
    )
