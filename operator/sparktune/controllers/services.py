"""What all jobs and policies share."""

import math
import threading
import time
from collections.abc import Iterator

from sparktune.api.base import JOB_UID_LABEL
from sparktune.backends import registry
from sparktune.backends.base import Backend
from sparktune.controllers import metrics
from sparktune.controllers.config import Config
from sparktune.controllers.learner import Learner
from sparktune.controllers.models import ModelCache
from sparktune.controllers.slots import Slots
from sparktune.errors import UserError
from sparktune.kube.client import LIMIT_RANGE, NODE, QUOTA, ApiError, Cluster
from sparktune.kube.work_queue import Wake
from sparktune.search.plan import Plan
from sparktune.spark.capacity import Capacity
from sparktune.spark.documents import Json
from sparktune.spark.prices import Prices
from sparktune.telemetry.prometheus import Prometheus
from sparktune.telemetry.promql import NoAnswer

_NODES_KEPT_SECONDS = 30
_PROMETHEUS_CHECKED_SECONDS = 30


class Services:
    def __init__(self, cluster: Cluster, config: Config, wake: Wake) -> None:
        self.cluster, self.config, self.wake = cluster, config, wake
        self.prices = Prices(config.prices.core_hour, config.prices.gib_hour)
        self.prometheus = Prometheus(config.prometheus)
        self.prometheus_state = "NotAskedYet: the operator has just started"
        self.prometheus_asked = threading.Event()
        self.learner = Learner()
        self.priors = ModelCache(cluster)
        self.slots = Slots(config.max_running_trials, self._jobs_of_running_trials)
        self._nodes: tuple[float, list[Json]] = (-math.inf, [])

    def keep_checking_prometheus(self) -> None:
        """This serves the alert rule and `doctor`, which cannot see Prometheus as the operator does."""

        def check() -> None:
            while True:
                try:
                    self.prometheus.load()
                    self.prometheus_state = "ok"
                except NoAnswer as unknown:
                    self.prometheus_state = f"{unknown.reason}: {unknown}"
                self.prometheus_asked.set()
                metrics.NODE_LOAD_KNOWN.set(self.prometheus_state == "ok")
                time.sleep(_PROMETHEUS_CHECKED_SECONDS)

        threading.Thread(target=check, name="prometheus", daemon=True).start()

    def capacity(self, namespace: str) -> Capacity:
        if self.config.check_nodes and time.monotonic() - self._nodes[0] > _NODES_KEPT_SECONDS:
            self._nodes = time.monotonic(), self.cluster.search(NODE, resourceVersion="0")
        return Capacity(self._nodes[1], *(self.cluster.search(kind, namespace) for kind in (QUOTA, LIMIT_RANGE)))

    def check_accepted(self, namespace: str, source: Backend, run: Json, plan: Plan) -> None:
        """Asks the API server and its webhooks, so that a refusal costs no run."""
        try:
            self.cluster.create(source.RUN, namespace, run, dryRun="All", fieldValidation="Strict")
        except ApiError as error:
            if error.status == 404:
                raise UserError(
                    "SparkOperatorMissing",
                    f"the cluster has no {source.RUN.name} CRD: install {source.OPERATOR}",
                ) from None
            if error.status in (400, 403, 422) or "failed calling webhook" in error.message:
                message = f"the cluster refuses the run: {source.redactor(plan)(error.message)}"
                if "unknown field" in error.message:
                    message += f". If it is no misspelling, upgrade {source.OPERATOR}"
                raise UserError("ApplicationRefused", message) from None
            raise

    def _jobs_of_running_trials(self) -> Iterator[str]:
        for namespace in self.config.namespaces or [""]:
            for app in registry.list_runs(self.cluster, namespace, JOB_UID_LABEL):
                if not registry.has_ended(app):
                    yield app["metadata"]["labels"][JOB_UID_LABEL]
