"""kopf's part: it watches, and hands each event on. It stores nothing and adds no finalizer."""

import asyncio
import itertools
import logging
from functools import partial
from typing import Any

import kopf
import prometheus_client
from pythonjsonlogger.json import JsonFormatter

from sparktune.backends.registry import run_kinds
from sparktune.controllers.config import Config
from sparktune.controllers.dispatch import Dispatch
from sparktune.controllers.kinds import HISTORY, JOB, POLICY, TRIAL
from sparktune.controllers.services import Services
from sparktune.controllers.webhook import server
from sparktune.controllers.webhook.certificate import Certificate
from sparktune.controllers.webhook.decisions import Decisions
from sparktune.kube.client import POD, Cluster
from sparktune.kube.kubeconfig import KubeconfigError
from sparktune.kube.work_queue import WorkQueue
from sparktune.spark import units

# Well within the timeouts of the chart's probes.
_FIRST_ANSWER_SECONDS = 2


def run_operator(config: Config) -> None:
    _set_up_logging(config)
    try:
        cluster = Cluster()
    except KubeconfigError as error:
        raise error.user_error() from None
    prometheus_client.start_http_server(config.metrics_port, config.bind_address)
    asyncio.run(_operate(cluster, config))


def _set_up_logging(config: Config) -> None:
    handler, fields = logging.StreamHandler(), "%(asctime)s %(levelname)s %(name)s %(message)s"
    names = {"asctime": "time", "levelname": "level", "name": "logger"}
    as_text = logging.Formatter(f"{fields} %(namespace)s %(object)s", defaults={"namespace": "", "object": ""})
    handler.setFormatter(JsonFormatter(fields, rename_fields=names) if config.log_format == "json" else as_text)
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
    for chatty in ("httpx", "aiohttp.access", "kopf.objects", "kopf.activities.probe"):
        logging.getLogger(chatty).setLevel(logging.WARNING)


async def _operate(cluster: Cluster, config: Config) -> None:
    queue, decisions = WorkQueue(), Decisions()
    services = Services(cluster, config, queue.wake)
    if config.webhook:
        certificate = Certificate(services.cluster, config.webhook)
        server.serve(decisions, config.bind_address, config.webhook.port, certificate.tls)
        certificate.keep()
    services.keep_checking_prometheus()
    await kopf.operator(
        registry=_registry(Dispatch(services, decisions), queue, services),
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
    settings.watching.inactivity_timeout = units.duration_seconds(config.watch_silence)
    # Ten minutes: a restart would not bring the API server back, and would leave trials unwatched for longer.
    settings.networking.error_backoffs = [0.2, 0.5, 1, 1, 2, 2, *itertools.repeat(3, 200)]
    settings.watching.label_selectors[POD.api_version, POD.plural] = "spark-role"
    return settings


def _registry(dispatch: Dispatch, queue: WorkQueue, services: Services) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()
    takers = {JOB: dispatch.job, POLICY: dispatch.policy, HISTORY: dispatch.history}
    takers |= {kind: partial(dispatch.child, kind) for kind in (TRIAL, *run_kinds(), POD)}

    async def changed(event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
        takers[param](dict(event["object"]), event["type"] == "DELETED")

    for kind in takers:
        kopf.on.event(kind.api_version, kind.plural, id=kind.plural, param=kind, registry=registry)(changed)

    @kopf.on.login(registry=registry)
    def login(**arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_via_client(**arguments)

    @kopf.on.probe(id="followed", registry=registry, errors=kopf.ErrorsMode.PERMANENT)
    async def live(**_: Any) -> int:
        return queue.check_live()

    @kopf.on.probe(id="prometheus", registry=registry)
    async def prometheus(**_: Any) -> str:
        # kopf repeats a probe's result for 10 s, and the kubelet's first probe comes as the operator starts.
        if not services.prometheus_asked.is_set():
            await asyncio.to_thread(services.prometheus_asked.wait, _FIRST_ANSWER_SECONDS)
        return services.prometheus_state

    @kopf.on.cleanup(registry=registry)
    async def stop(**_: Any) -> None:
        await queue.close()
        services.learner.close()

    return registry
