"""Serves the mutating admission webhook on a thread of its own, so that no burst of events delays an answer."""

import asyncio
import base64
import json
import logging
import ssl
import threading

from aiohttp import web

from sparktune.backends import spark_submit
from sparktune.controllers import metrics
from sparktune.controllers.services import Services
from sparktune.errors import UserError
from sparktune.kube.client import CONFIG_MAP, POD
from sparktune.spark.documents import Json, merge

log = logging.getLogger(__name__)
_MAX_REQUEST_BYTES = 4 * 2**20


def serve(services: Services, address: str, port: int, tls: ssl.SSLContext) -> None:
    async def mutate(request: web.Request) -> web.Response:
        with metrics.ADMISSION_SECONDS.time():
            try:
                return web.json_response(await _review(services, (await request.json())["request"]))
            except (ValueError, LookupError, TypeError):
                raise web.HTTPBadRequest(text="expected an AdmissionReview") from None

    async def listen() -> None:
        application = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        application.router.add_post("/mutate", mutate)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, address, port, ssl_context=tls).start()

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="webhook", daemon=True).start()
    asyncio.run_coroutine_threadsafe(listen(), loop).result()


async def _review(services: Services, request: Json) -> Json:
    """Whatever goes wrong, the run is admitted as it came."""
    response: Json = {"uid": request["uid"], "allowed": True}
    try:
        if request["operation"] == "CREATE" and (patch := await _patch(services, request)):
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
    except UserError:
        pass  # Spark will reject the run too, and say why.
    except Exception:
        log.exception("a run was admitted unchanged")
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


async def _patch(services: Services, request: Json) -> list[Json]:
    namespace, created, dry_run = request["namespace"], request["object"], bool(request.get("dryRun"))
    if created["kind"] != CONFIG_MAP.name:
        return services.decisions.patch_for(namespace, created, dry_run)
    if not (name := spark_submit.driver_name(created)) or not services.decisions.has_policy(namespace):
        return []
    # The pod was created a moment ago, so the watch may not have told of it yet.
    pod = services.cache.get(POD, namespace, name) or await asyncio.to_thread(
        services.cluster.get, POD, namespace, name
    )
    if not pod or spark_submit.config_map_name(pod) != created["metadata"]["name"]:
        return []
    if not spark_submit.stands_for_a_run(pod) or spark_submit.unknown_launcher(pod):
        return []
    run = merge(pod, spark_submit.additions_from(created))
    return spark_submit.config_map_patch(created, run, services.decisions.patch_for(namespace, run, dry_run))
