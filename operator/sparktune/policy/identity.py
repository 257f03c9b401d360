"""Which policy and job a run belongs to, whether it may be changed, and whether the user has changed it."""

import re
from typing import Final

from sparktune.api.base import JOB_UID_LABEL, OPT_IN_LABEL, TRIAL_LABEL
from sparktune.api.policy import PolicySpec
from sparktune.api.status import Fingerprint
from sparktune.spark.documents import digest
from sparktune.spark.application import ROLES, Application
from sparktune.spark.documents import Json, dig
from sparktune.spark.capacity import matches

SCHEDULE: Final = "ScheduledSparkApplication"

_TRACKED = re.compile(r"argocd\.argoproj\.io/(tracking-id|instance)|\w+\.toolkit\.fluxcd\.io/name|meta\.helm\.sh/.*")
_DEPLOYERS = ("argocd", "kustomize-controller", "helm")
# Dates, paths and names change from run to run, and mean no change of the job.
_SPARKS_OWN = re.compile(
    r"spark\.(sql|shuffle|memory|task|speculation|dynamicAllocation|io|scheduler|storage"
    r"|kryo|kryoserializer|reducer|rdd|broadcast|locality)\b"
)
_CHOICES = {"spark.serializer", "spark.io.compression.codec"}
_SIZES = re.compile(
    r"spark\.((yarn\.)?(driver|executor)\.(instances|cores|(pyspark\.)?memory\w*|minMemoryOverhead)"
    r"|kubernetes\.(memoryOverheadFactor|\w+\.(request|limit)\.cores)|memory\.offHeap\.\w+|task\.cpus"
    r"|dynamicAllocation\.(enabled|\w+Executors)|default\.parallelism"
    r"|sql\.(shuffle\.partitions|.*\.initialPartitionNum|files\.maxPartitionBytes|.*\.advisoryPartitionSizeInBytes))"
)
_STORED_DEFAULTS = {"spark.executor.instances": "1"} | {
    f"spark.{role}.{name}": value for role in ROLES for name, value in (("cores", "1"), ("memory", "1g"))
}
_JVM_FLAG = re.compile(r"-Xm[sn]\w+|-XX:[+-]\w+|-XX:\w+=\d\w*")
_PLAIN = re.compile(r"true|false|-?[\d.]+[a-z]{0,3}", re.I)


def selects(policy: PolicySpec, labels: dict[str, str] | None) -> bool:
    """Trials inherit their job's labels, and are never selected."""
    labels = labels or {}
    return (
        not labels.keys() & {TRIAL_LABEL, JOB_UID_LABEL}
        and policy.selector.match_labels.items() <= labels.items()
        and all(matches(each.document(), labels) for each in policy.selector.match_expressions or [])
    )


def schedule_of(run: Json) -> str | None:
    owners = dig(run, "metadata", "ownerReferences") or []
    return next((owner["name"] for owner in owners if owner["kind"] == SCHEDULE), None)


def job_of(policy: PolicySpec, run: Json) -> str | None:
    named: str | None = dig(run, "metadata", "labels", policy.group_by or "")
    return named or schedule_of(run) or (run["metadata"].get("name") if _deployed(run) else None)


def why_advice_only(run: Json) -> str | None:
    if _deployed(run):
        return "Argo CD, Flux or Helm manages it directly, and would rerun it to undo a change"
    if dig(run, "metadata", "labels", OPT_IN_LABEL) != "true":
        return f'its runs lack the label {OPT_IN_LABEL}: "true"'
    return None


def _deployed(run: Json) -> bool:
    """A schedule's runs inherit its tracking labels, but no tool compares them with a manifest."""
    metadata = run["metadata"]
    keys = [*(metadata.get("labels") or {}), *(metadata.get("annotations") or {})]
    managers = [entry.get("manager", "") for entry in metadata.get("managedFields") or []]
    return not schedule_of(run) and (
        any(map(_TRACKED.fullmatch, keys))
        or any(manager.startswith(_DEPLOYERS) for manager in managers)
        # Argo CD before version 3 tracks by this label alone.
        or ("app.kubernetes.io/instance" in keys and not metadata.get("ownerReferences"))
    )


def fingerprint(app: Application) -> Fingerprint:
    """It goes by the user's own words, and by nothing that sparktune knows of Spark, so no upgrade changes it."""
    # It is the same before and after Kubeflow's webhook stores its defaults.
    conf = _STORED_DEFAULTS | app.conf
    sizes = {key: value for key, value in conf.items() if _SIZES.fullmatch(key)}
    sizes |= {role: limit for role in ROLES if (limit := dig(app.spec, role, "memoryLimit"))}
    others = {key: value for key, value in conf.items() if _SPARKS_OWN.match(key) and _PLAIN.fullmatch(value)}
    others |= {key: conf[key] for key in conf.keys() & _CHOICES}
    options = {
        key: _JVM_FLAG.findall(value) for key, value in conf.items() if key.endswith("JavaOptions") and value.strip()
    }
    images = [app.spec.get("image"), *(dig(app.spec, role, "image") for role in ROLES)]
    files = [name.partition("?")[0] for name in [app.main_file, *app.libraries]]
    return Fingerprint(
        sizes=digest(sizes, 16),
        settings=digest([sizes, others, options], 16),
        code=digest([images, files, app.spec.get("mainClass"), app.spec.get("sparkVersion")], 16),
    )
