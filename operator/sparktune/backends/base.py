"""What sparktune needs from a launcher of Spark jobs. docs/extending.md says how to add one."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

from sparktune.api.job import JobSpec
from sparktune.backends.tracking import METADATA_IN_CONF, is_tracking, untracked, without_tracking
from sparktune.errors import UserError
from sparktune.kube.client import Cluster, Kind
from sparktune.safety.redaction import Redactor
from sparktune.search.plan import Plan, make_plan
from sparktune.spark.application import ROLES, Application
from sparktune.spark.capacity import Capacity
from sparktune.spark.catalogue import Settings
from sparktune.spark.documents import Json, dig, merge
from sparktune.spark.edits import complete
from sparktune.spark.memory_metrics import metrics_settings
from sparktune.spark.prices import Prices

Phase = Literal["New", "Queued", "Active", "Completed", "Failed"]
Failure = Literal["Submission", "OOMKilled", "Evicted", "Killed", "TimedOut", "Driver"]

PLACEMENT = ("nodeSelector", "affinity", "tolerations", "priorityClassName")
GANG_SIZE = re.compile("task-groups|min-?available|min-?member|min-?resources", re.I)
LARGEST_SPEC_BYTES = 256 * 1024
DYNAMIC_WAIT_SECONDS = 60
"""The longest wait for the first executors under dynamic allocation, which gives idle ones back and stops asking."""
# With a fixed number of executors, the operator's pending timeout ends the wait and names the cause.
_FIXED_WAIT_SECONDS = 86400
_ONE_RUN_ONLY = ("spark.app.id", "spark.kubernetes.driver.pod.name", "spark.kubernetes.executor.podNamePrefix")


@dataclass(frozen=True)
class RunState:
    """What the launcher says about one run."""

    phase: Phase
    message: str = ""
    """Why it failed or, while it is new, what to check if it stays so."""
    failure: Failure | None = None
    submission_id: str | None = None
    """It changes each time that the run is started again."""
    application_id: str | None = None
    restarted: bool = False
    retried: bool = False
    """It was started again because it had failed."""

    @property
    def ended(self) -> bool:
        return self.phase in ("Completed", "Failed")


@dataclass(frozen=True)
class Backend(ABC):
    """A subclass stands for a launcher, and an instance for one job as that launcher describes it."""

    RUN: ClassVar[Kind]
    SCHEDULE: ClassVar[Kind | None] = None
    """The kind that makes runs from its `spec.template`, if the launcher has one."""
    RUN_LABEL: ClassVar[str]
    """The label in which the launcher gives each pod the name of its run."""
    COPIES_LABELS: ClassVar[bool] = True
    """The launcher gives a run's labels to all of its pods."""

    spec: Json
    scheduled: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)

    @abstractmethod
    def read(self) -> Application: ...

    @abstractmethod
    def conf_patch(self, conf: dict[str, str | None]) -> Json:
        """Returns a merge patch on `spec` that puts each key where it wins. None removes a key."""

    @classmethod
    @abstractmethod
    def state_of(cls, run: Json) -> RunState: ...

    def validate(self) -> None:
        """Raises a UserError if a job like this cannot be tuned."""
        self.read()

    @classmethod
    def cleaned(cls, spec: Json, manifest: Json, cluster: Cluster | None) -> Json:
        """Returns `spec` as the user meant it, without what YAML or other controllers did to it."""
        return spec

    @classmethod
    def job_of(cls, run: Json) -> str | None:
        """Names the recurring job that a run belongs to, where its policy's `groupBy` does not."""
        return None

    @classmethod
    def why_unchangeable(cls, run: Json) -> str | None:
        """Returns the reason why the webhook never sees a run that has the opt-in label, if there is one."""
        return None

    @classmethod
    def pod_selector(cls, run: Json) -> str:
        return f"{cls.RUN_LABEL}={run['metadata']['name']}"

    @classmethod
    def of(cls, manifest: Json, cluster: Cluster | None = None) -> Self:
        """Reads a run or a schedule, whether it was saved to a file or is live in `cluster`."""
        scheduled = bool(cls.SCHEDULE and manifest.get("kind") == cls.SCHEDULE.name)
        spec = dig(manifest, "spec", "template") if scheduled else manifest.get("spec")
        if not isinstance(spec, dict):
            raise UserError("InvalidApplication", f"the {manifest.get('kind', cls.RUN.name)} has no application spec")
        if len(json.dumps(spec, default=str)) > LARGEST_SPEC_BYTES:
            raise UserError("TooLarge", f"the application's spec is over the limit of {LARGEST_SPEC_BYTES // 1024} KiB")
        labels, annotations = (untracked(dig(manifest, "metadata", name)) for name in ("labels", "annotations"))
        # Merging drops the nulls that empty fields in YAML leave.
        return cls(cls.cleaned(merge({}, spec), manifest, cluster), scheduled, labels, annotations)

    @property
    def kind(self) -> Kind:
        return self.SCHEDULE if self.scheduled and self.SCHEDULE else self.RUN

    @cached_property
    def application(self) -> Application:
        return self.read()

    def patched(self, patch: Json) -> Self:
        return replace(self, spec=merge(self.spec, patch))

    def settings_patch(self, settings: Settings) -> Json:
        """Trials and the result use this one patch, so what is published is what was measured."""
        return self.conf_patch(dict(complete(self.application, settings)))

    def metrics_patch(self) -> Json:
        """Makes Spark measure its memory. It is for the runs that sparktune learns from, and is in no result."""
        return self.conf_patch(dict(metrics_settings(self.application)))

    def manifest_patch(self, settings: Settings) -> Json:
        """Returns the same patch, for the whole run or schedule."""
        if not (patch := self.settings_patch(settings)):
            return {}
        return {"spec": {"template": patch} if self.scheduled else patch}


class ResourceBackend(Backend):
    """This launcher is an operator with a resource of its own, so sparktune can launch trials through it."""

    OPERATOR: ClassVar[str]
    """What a user must install, for messages."""
    EDIT_EFFECT: ClassVar[str] = "Applying this reruns the application at once, even if it has finished."

    @abstractmethod
    def redirected(self, arguments: list[str] | None, environment: dict[str, str]) -> Self:
        """Returns the job with these arguments, if any are given, and with these variables in every pod."""

    @abstractmethod
    def run_once(self, most_seconds: float | None) -> Json:
        """Returns a spec that is never restarted, stays until it is deleted, and ends after `most_seconds`."""

    @classmethod
    def kinds(cls) -> list[Kind]:
        return [cls.RUN, *filter(None, [cls.SCHEDULE])]

    def plan(self, job: JobSpec, prices: Prices, capacity: Capacity) -> Plan:
        self.validate()
        return make_plan(job, self.application, prices, capacity)

    def for_trial(self, plan: Plan, settings: Settings, name: str) -> Self:
        overrides = plan.spec.workload.trial_overrides
        named = overrides.model_validate_json(overrides.model_dump_json().replace("${trial}", name))
        own = self.patched(self.conf_patch(dict(named.spark_conf)))
        own = own.patched(own.metrics_patch())
        return own.patched(own.settings_patch(plan.with_bounds(settings))).redirected(named.arguments, named.env)

    def redactor(self, plan: Plan) -> Redactor:
        return Redactor(self.spec, self.for_trial(plan, {}, "${trial}").spec)

    def trial_manifest(self, name: str, labels: dict[str, str], most_seconds: float | None = None) -> Json:
        """Returns a run that collides with nothing, and that no scheduler or deploy tool takes for its own."""
        app = self.application
        tracking = [key for key in app.conf if (match := METADATA_IN_CONF.fullmatch(key)) and is_tracking(match[1])]
        wait = DYNAMIC_WAIT_SECONDS if app.dynamic else _FIXED_WAIT_SECONDS
        conf = dict.fromkeys([*_ONE_RUN_ONLY, *tracking]) | {
            # Otherwise Spark starts on some of its executors, and time in the queue counts as run time.
            "spark.scheduler.minRegisteredResourcesRatio": "1.0",
            "spark.scheduler.maxRegisteredResourcesWaitingTime": f"{wait}s",
        }
        if not self.COPIES_LABELS:
            conf |= {f"spark.kubernetes.{role}.label.{key}": labels[key] for role in ROLES for key in labels}
        spec = without_tracking(self.patched(self.conf_patch(conf)).run_once(most_seconds))
        metadata = {"name": name, "labels": untracked(self.labels) | labels, "annotations": untracked(self.annotations)}
        return {"apiVersion": self.RUN.api_version, "kind": self.RUN.name, "metadata": metadata, "spec": spec}
