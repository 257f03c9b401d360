"""kopf's part: it watches, and wakes the job concerned. It stores nothing and adds no finalizer."""

import logging
from typing import Any

import kopf
import prometheus_client

from sparktune.api import base
from sparktune.controllers.cluster import APPLICATION, JOB, POD, TRIAL, Cluster
from sparktune.controllers.config import Config
from sparktune.controllers.queue import Key, WorkQueue
from sparktune.controllers.reconcile import Reconciler


def run_operator(config: Config) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s %(message)s")
    for chatty in ("httpx", "aiohttp.access", "kopf.objects", "kopf.activities.probe"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    prometheus_client.start_http_server(config.metrics_port, config.bind_address)
    kopf.run(
        registry=_registry(Reconciler(Cluster(), config)),
        settings=_settings(config),
        standalone=True,
        clusterwide=not config.namespaces,
        namespaces=config.namespaces,
        liveness_endpoint=f"http://{config.bind_address}:{config.health_port}/healthz",
    )


def _settings(config: Config) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = bool(config.namespaces)
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 20
    for kind in (APPLICATION, POD):
        settings.watching.label_selectors[kind.api_version, kind.plural] = base.JOB_UID_LABEL
    return settings


def _registry(reconciler: Reconciler) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()
    queue = WorkQueue(reconciler.reconcile)
    jobs: dict[str, Key] = {}

    @kopf.on.login(registry=registry)
    def login(**arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_via_client(**arguments)

    @kopf.on.event(JOB.api_version, JOB.plural, registry=registry)
    async def job_changed(type: str | None, body: kopf.Body, **_: Any) -> None:
        uid = body["metadata"]["uid"]
        if type == "DELETED":
            jobs.pop(uid, None)
            reconciler.pods.forget(uid, but=set())
        else:
            jobs[uid] = body["metadata"]["namespace"], body["metadata"]["name"]
            queue.wake(jobs[uid])

    @kopf.on.event(TRIAL.api_version, TRIAL.plural, registry=registry)
    @kopf.on.event(APPLICATION.api_version, APPLICATION.plural, registry=registry)
    async def child_changed(labels: kopf.Labels, **_: Any) -> None:
        if key := jobs.get(labels.get(base.JOB_UID_LABEL, "")):
            queue.wake(key)

    @kopf.on.event(POD.api_version, POD.plural, registry=registry)
    async def pod_changed(type: str | None, body: kopf.Body, labels: kopf.Labels, **_: Any) -> None:
        if key := jobs.get(labels.get(base.JOB_UID_LABEL, "")):
            reconciler.pods.note(dict(body), gone=type == "DELETED")
            queue.wake(key)

    @kopf.on.probe(id="activeJobs", registry=registry, errors=kopf.ErrorsMode.PERMANENT)
    async def live(**_: Any) -> int:
        return queue.check_live()

    @kopf.on.cleanup(registry=registry)
    async def stop(**_: Any) -> None:
        await queue.close()
        reconciler.learner.close()

    return registry
