"""Starts the operator's parts, serves its health, and stops on a signal."""

import asyncio
import faulthandler
import logging
import os
import signal

import prometheus_client
from aiohttp import web
from pythonjsonlogger.json import JsonFormatter

from sparktune.controllers.config import Config
from sparktune.controllers.dispatch import Dispatch
from sparktune.controllers.services import Services
from sparktune.controllers.webhook import server
from sparktune.controllers.webhook.certificate import Certificate
from sparktune.kube.client import Cluster
from sparktune.kube.kubeconfig import KubeconfigError
from sparktune.kube.work_queue import WorkQueue


def run_operator(config: Config) -> None:
    _set_up_logging(config)
    try:
        cluster = Cluster()
    except KubeconfigError as error:
        raise error.user_error() from None
    # Each thread's stack is logged after a crash, and on request if the operator seems stuck.
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    prometheus_client.start_http_server(config.metrics_port, config.bind_address)
    asyncio.run(_operate(cluster, config))


def _set_up_logging(config: Config) -> None:
    handler, fields = logging.StreamHandler(), "%(asctime)s %(levelname)s %(name)s %(message)s"
    names = {"asctime": "time", "levelname": "level", "name": "logger"}
    as_text = logging.Formatter(f"{fields} %(namespace)s %(object)s", defaults={"namespace": "", "object": ""})
    handler.setFormatter(JsonFormatter(fields, rename_fields=names) if config.log_format == "json" else as_text)
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("httpx").setLevel(logging.WARNING)
    logging.getLogger("urllib3").setLevel(logging.ERROR)


async def _operate(cluster: Cluster, config: Config) -> None:
    services, stopping = Services(cluster, config, WorkQueue()), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    if config.webhook:
        certificate = Certificate(cluster, config.webhook)
        server.serve(services, config.bind_address, config.webhook.port, certificate.tls)
        certificate.keep()
    services.node_load.start()
    Dispatch(services).start()
    await _serve_health(services)
    await stopping.wait()
    await services.queue.close()
    services.learner.close()
    os._exit(0)  # An orderly exit would wait for every thread that a silent store still holds.


async def _serve_health(services: Services) -> None:
    async def health(_: web.Request) -> web.Response:
        return web.json_response({"followed": services.queue.check_live(), "prometheus": services.node_load.state})

    application = web.Application()
    application.router.add_get("/healthz", health)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, services.config.bind_address, services.config.health_port).start()
