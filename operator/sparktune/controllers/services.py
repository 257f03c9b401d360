"""What all jobs and policies share."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from cachetools.func import ttl_cache

from sparktune.backends import registry
from sparktune.backends.base import ResourceBackend
from sparktune.controllers import index
from sparktune.controllers.config import Config
from sparktune.controllers.learner import Learner
from sparktune.controllers.models import ModelCache
from sparktune.controllers.node_load import NodeLoadPoller
from sparktune.controllers.pools import Pools
from sparktune.controllers.run_cache import RunCache
from sparktune.controllers.slots import Slots
from sparktune.controllers.webhook.decisions import Decisions
from sparktune.errors import UserError
from sparktune.kube.client import FROM_SERVER_CACHE, LIMIT_RANGE, NODE, QUOTA, ApiError, Cluster
from sparktune.kube.informers import Informers
from sparktune.kube.work_queue import WorkQueue
from sparktune.search.plan import Plan
from sparktune.spark import units
from sparktune.spark.capacity import Capacity, node_summary
from sparktune.spark.documents import Json
from sparktune.spark.prices import Prices
from sparktune.telemetry.prometheus import Prometheus

if TYPE_CHECKING:
    from sparktune.controllers.observer import Observer

_CAPACITY_KEPT_SECONDS = 30


class Services:
    def __init__(self, cluster: Cluster, config: Config, queue: WorkQueue) -> None:
        self.cluster, self.config, self.queue = cluster, config, queue
        self.decisions = Decisions()
        self.cache = RunCache(partial(index.keys_of, self.decisions))
        self.informers = Informers(cluster, self.cache, units.duration_seconds(config.watch_silence))
        self.observers: WeakValueDictionary[tuple[str, str], Observer] = WeakValueDictionary()
        """These are the observers of runs in progress, by namespace and pod selector."""
        self.pools = Pools()
        self.prices = Prices(config.prices.core_hour, config.prices.gib_hour)
        self.prometheus = Prometheus(config.prometheus)
        self.node_load = NodeLoadPoller(self.prometheus)
        self.learner = Learner()
        self.priors = ModelCache(cluster)
        self.slots = Slots(config.max_running_trials, self._jobs_of_running_trials)
        self._nodes = ttl_cache(1, _CAPACITY_KEPT_SECONDS)(self._list_nodes)
        self.recent_capacity = ttl_cache(1024, _CAPACITY_KEPT_SECONDS)(self.capacity)
        """This is for a policy, which plans for thousands of jobs and does not care what a quota has in use."""

    def capacity(self, namespace: str) -> Capacity:
        return Capacity(self._nodes(), *(self.cluster.search(kind, namespace) for kind in (QUOTA, LIMIT_RANGE)))

    def _list_nodes(self) -> list[Json]:
        pages = self.cluster.pages(NODE, **FROM_SERVER_CACHE) if self.config.check_nodes else []
        return [node_summary(node) for page in pages for node in page.objects()]

    def check_accepted(self, namespace: str, source: ResourceBackend, run: Json, plan: Plan) -> None:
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
        for namespace in self.cache.namespaces():
            for uid in self.cache.names(namespace, index.TUNINGS):
                runs = self.cache.all(index.of_tuning(namespace, uid), *registry.trial_kinds())
                yield from (uid for run in runs if not registry.has_ended(run))
