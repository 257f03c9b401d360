"""Reads and edits the runs of a plain spark-submit, which Airflow, Livy, Kyuubi and others all end in.

A run is its driver's pod. Its settings are in a ConfigMap that Spark creates just after that pod, so the `spec` here
is the pod's, with those settings added as `sparkConf`.
"""

import re
from dataclasses import replace

import javaproperties

from sparktune.api.base import GROUP, OPT_IN_LABEL
from sparktune.backends import conf_only, pods
from sparktune.backends.apache import Apache
from sparktune.backends.base import Backend, Failure, RunState
from sparktune.backends.kubeflow import Kubeflow
from sparktune.kube.client import POD
from sparktune.spark import command_line
from sparktune.spark.application import Application
from sparktune.spark.documents import Json, dig
from sparktune.spark.job_names import job_name, without_run_ids

_FILE = "spark.properties"
_VOLUME = "spark-conf-volume-driver"
_OPT_IN_KEY = f"spark.kubernetes.driver.label.{OPT_IN_LABEL}"
_OVERHEAD_FACTOR = "spark.kubernetes.memoryOverheadFactor"
_UPLOAD_FOLDER = re.compile(r"spark-upload-[0-9a-f-]+/")
_CLUSTER_MODE_SERVICE = re.compile(r"-[0-9a-f]{16}-driver-svc\b")
# An owner of these API groups only runs spark-submit.
_PLAIN_OWNERS = ("", "batch", "spark.stackable.tech")
_FAILURES: dict[str, Failure] = {"OOMKilled": "OOMKilled", "Preempted": "Evicted"}
_EXIT_CODES: dict[int, Failure] = {143: "Evicted", 137: "Killed"}


class SparkSubmit(Backend):
    RUN = POD
    RUN_LABEL = "spark-app-selector"
    COPIES_LABELS = False

    def read(self) -> Application:
        conf = {key: _UPLOAD_FOLDER.sub("", value) for key, value in (self.spec.get("sparkConf") or {}).items()}
        main_file, main_class, arguments = _program(self.spec)
        app = replace(
            conf_only.application(conf, {"driver": {"metadata": {"annotations": self.annotations}, "spec": self.spec}}),
            main_file=_UPLOAD_FOLDER.sub("", main_file),
            main_class=main_class,
            arguments=arguments,
            spark_version=self.labels.get("spark-version"),
            driver_started=True,
        )
        # Submission writes the default into the file. Without it, the job is the same as under any other launcher.
        if app.conf.get(_OVERHEAD_FACTOR) == ("0.1" if app.on_jvm else "0.4"):
            del app.conf[_OVERHEAD_FACTOR]
        return app

    def conf_patch(self, conf: dict[str, str | None]) -> Json:
        """A key's old name may stay, since the new one wins."""
        return {"sparkConf": conf} if conf else {}

    @classmethod
    def pod_selector(cls, run: Json) -> str:
        return f"{cls.RUN_LABEL}={application_id(run)}"

    @classmethod
    def job_of(cls, run: Json) -> str | None:
        name = dig(run, "metadata", "labels", "spark-app-name") or ""
        return job_name(name, *_program(run["spec"])) if is_driver(run) else without_run_ids(name) or None

    @classmethod
    def why_unchangeable(cls, run: Json) -> str | None:
        if not is_driver(run):
            return "it runs in client mode, where Spark has read its settings before Kubernetes sees any of its objects"
        if dig(run, "spec", "sparkConf", _OPT_IN_KEY) != "true":
            return f"its runs lack the setting {_OPT_IN_KEY}=true"
        return None

    @classmethod
    def state_of(cls, run: Json) -> RunState:
        ending, phase = pods.record(run).ending, dig(run, "status", "phase")
        ids = {"submission_id": run["metadata"]["uid"], "application_id": application_id(run)}
        if phase not in ("Succeeded", "Failed") and not dig(pods.main_status(run), "state", "terminated"):
            return RunState("Active", **ids)
        # A driver that is deleted while it runs may end with any code.
        if run["metadata"].get("deletionGracePeriodSeconds") and ending in ("Completed", "Error"):
            return RunState("Failed", failure="Evicted", **ids)
        if ending == "Completed":
            return RunState("Completed", **ids)
        code = dig(pods.main_status(run), "state", "terminated", "exitCode")
        return RunState("Failed", failure=_FAILURES.get(ending or "") or _EXIT_CODES.get(code, "Driver"), **ids)


def application_id(pod: Json) -> str:
    return dig(pod, "metadata", "labels", SparkSubmit.RUN_LABEL) or ""


def is_driver(pod: Json) -> bool:
    return bool(dig(pod, "metadata", "labels", "spark-role") == "driver")


def stands_for_a_run(pod: Json) -> bool:
    """It does if it is a driver that no known operator made, or an executor whose driver is not a pod of Spark's."""
    if pod["metadata"]["labels"].keys() & {Kubeflow.RUN_LABEL, Apache.RUN_LABEL}:
        return False
    if is_driver(pod):
        return True
    variables = (entry for container in pod["spec"]["containers"] for entry in container.get("env") or [])
    driver_url = next((entry.get("value", "") for entry in variables if entry["name"] == "SPARK_DRIVER_URL"), None)
    return bool(driver_url and application_id(pod) and not _CLUSTER_MODE_SERVICE.search(driver_url))


def unknown_launcher(pod: Json) -> str | None:
    """Names what made a driver, if that is not spark-submit. It may have its own ideas of the run's size."""
    if not is_driver(pod):
        return None
    owners = pod["metadata"].get("ownerReferences") or []
    is_sparks = config_map_name(pod) and application_id(pod) and _spark_arguments(pod["spec"])
    for owner in owners:
        if not is_sparks or owner["apiVersion"].rpartition("/")[0] not in _PLAIN_OWNERS:
            return f"{owner['kind']} of {owner['apiVersion']}"
    managers = [entry.get("manager", "") for entry in pod["metadata"].get("managedFields") or []]
    creator = next((name for name in managers if not name.startswith("kube") or name.startswith("kubectl")), "")
    return None if is_sparks else creator or "an unnamed program"


def config_map_name(pod: Json) -> str | None:
    volumes = pod["spec"].get("volumes") or []
    return next((dig(volume, "configMap", "name") for volume in volumes if volume["name"] == _VOLUME), None)


def driver_name(config_map: Json) -> str | None:
    """A Spark that created the ConfigMap before the pod would write it again, and fail if it had been changed."""
    owners = dig(config_map, "metadata", "ownerReferences") or []
    return next((owner["name"] for owner in owners if owner["kind"] == POD.name), None)


def additions_from(config_map: Json) -> Json:
    """Returns the merge patch that turns a driver's pod into a run. It may hold secrets, so it is never stored."""
    conf = javaproperties.loads(dig(config_map, "data", _FILE) or "")
    ours = {key: text for key, text in (dig(config_map, "metadata", "annotations") or {}).items() if GROUP in key}
    return {"metadata": {"annotations": ours}, "spec": {"sparkConf": {key: text.strip() for key, text in conf.items()}}}


def config_map_patch(config_map: Json, run: Json, run_patch: list[Json]) -> list[Json]:
    """Turns a JSON patch on the run into one on its ConfigMap. The file only gains lines, and the last line wins."""
    if not (values := {step["path"]: step["value"] for step in run_patch}):
        return []
    conf = {
        key: value for key, value in values["/spec/sparkConf"].items() if run["spec"]["sparkConf"].get(key) != value
    }
    added = javaproperties.dumps(conf, comments="Added by sparktune", timestamp=False)
    ours = dict(values["/metadata/annotations"].items() - (run["metadata"].get("annotations") or {}).items())
    return [
        {"op": "replace", "path": f"/data/{_FILE}", "value": f"{config_map['data'][_FILE]}\n\n{added}"},
        {
            "op": "add",
            "path": "/metadata/annotations",
            "value": (config_map["metadata"].get("annotations") or {}) | ours,
        },
    ]


def client_run(executor: Json, app: Application) -> Json:
    """Returns the run that an executor belonged to, from what its event log says of the job."""
    metadata = executor["metadata"]
    labels = metadata["labels"] | ({"spark-version": app.spark_version} if app.spark_version else {})
    own = {"name": application_id(executor), "uid": application_id(executor), "labels": labels}
    spec = {"sparkConf": app.conf, "containers": [{"args": ["driver", app.main_file]}]}
    kept = {name: metadata[name] for name in ("namespace", "creationTimestamp")}
    return {"apiVersion": POD.api_version, "kind": POD.name, "metadata": kept | own, "spec": spec}


def _spark_arguments(spec: Json) -> list[str]:
    listed = (container.get("args") or [""] for container in spec.get("containers") or [])
    return next((arguments[1:] for arguments in listed if arguments[0] == "driver"), [])


def _program(spec: Json) -> tuple[str, str | None, list[str]]:
    """Returns the main file, the main class and the arguments, which the driver's container gives to spark-submit."""
    options, (main_file, *arguments) = command_line.split(_spark_arguments(spec))
    main_class = dict(options).get("--class")
    return (
        main_file,
        None if re.fullmatch(r"org\.apache\.spark\.deploy\.\w+Runner", main_class or "") else main_class,
        arguments,
    )
