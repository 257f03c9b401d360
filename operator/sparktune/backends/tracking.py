"""Removes the labels and annotations by which schedulers and deploy tools find the objects that they own."""

import re
from typing import Any

from sparktune.spark import units

METADATA_IN_CONF = re.compile(r"spark\.kubernetes\.(?:driver|executor)\..*?\b(?:label|annotation)\.(.+)")
_METADATA_FIELD = re.compile(r"(service|ingress)?(labels|annotations)", re.I)
_DOMAINS = (
    # Deploy tools prune what bears their label and is not in their manifests.
    "argoproj.io fluxcd.io helm.sh kapp.k14s.io kubectl.kubernetes.io applyset.kubernetes.io config.k8s.io "
    "configsync.gke.io configmanagement.gke.io cattle.io spinnaker.io skaffold.dev tanka.dev werf.io crossplane.io "
    # Schedulers reattach to a run, stop it or clean it up.
    "airflow.apache.org dagster prefect.io flyte.org tekton.dev pipelines.kubeflow.org kestra.io batch.kubernetes.io "
    "sparkoperator.k8s.io spark.operator sparktune.dev"
)
_KEYS = (
    # Helm and Argo CD set these.
    "app.kubernetes.io/instance app.kubernetes.io/managed-by app.kubernetes.io/version heritage release chart "
    # Airflow sets these.
    "dag_id parent_dag_id task_id run_id try_number map_index execution_date logical_date already_checked "
    "spark_kubernetes_operator kubernetes_pod_operator kubernetes_executor airflow-worker airflow_version "
    "airflow_kpo_in_cluster "
    # Flyte, Kubeflow Pipelines, DolphinScheduler, Livy, Kyuubi and Kubernetes' own Jobs set these.
    "execution-id workflow-name task-name node-id shard-key pipeline/runid dolphinscheduler-label "
    "dolphinscheduler-task-name spark-app-tag kyuubi-unique-tag controller-uid job-name "
    # These tie one run to its gang.
    "yunikorn.apache.org/app-id applicationId scheduling.k8s.io/group-name scheduling.volcano.sh/group-name"
)
# A user sets these for Kueue. Kueue sets every other key of its domain itself, on one particular run.
_ASKED_OF_KUEUE = "queue-name|priority-class|max-exec-time-seconds|podset-(required|preferred|slice|group)-.*"


def _any_of(words: str) -> str:
    return "|".join(map(re.escape, words.split()))


_TRACKING = re.compile(
    rf"([\w.-]+\.)?({_any_of(_DOMAINS)})/.*|{_any_of(_KEYS)}|kueue\.x-k8s\.io/(?!({_ASKED_OF_KUEUE})$).*"
)


def is_tracking(key: str) -> bool:
    return bool(_TRACKING.fullmatch(key))


def untracked(metadata: dict[str, Any] | None) -> dict[str, str]:
    """Returns labels or annotations for a copy that no tool will take for the original. It drops null values."""
    given = (metadata or {}).items()
    return {str(key): units.conf_text(value) for key, value in given if value is not None and not is_tracking(str(key))}


def without_tracking(value: Any) -> Any:
    """Cleans a whole spec, where labels can be set on pods, their templates, services, ingresses and volume claims."""
    if isinstance(value, list):
        return list(map(without_tracking, value))
    if not isinstance(value, dict):
        return value
    return {
        name: untracked(item) if isinstance(item, dict) and _METADATA_FIELD.fullmatch(name) else without_tracking(item)
        for name, item in value.items()
    }
