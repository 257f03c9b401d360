"""Serves the mutating admission webhook on a thread of its own, so that no burst of events delays an answer."""

import asyncio
import base64
import json
import logging
import ssl
import threading

from aiohttp import web

from sparktune.controllers import metrics
from sparktune.controllers.webhook.decisions import Decisions
from sparktune.errors import UserError
from sparktune.spark.documents import Json

log = logging.getLogger(__name__)
_MAX_REQUEST_BYTES = 4 * 2**20


def serve(decisions: Decisions, address: str, port: int, tls: ssl.SSLContext) -> None:
    async def mutate(request: web.Request) -> web.Response:
        with metrics.ADMISSION_SECONDS.time():
            try:
                return web.json_response(_review(decisions, (await request.json())["request"]))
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


def _review(decisions: Decisions, request: Json) -> Json:
    """Whatever goes wrong, the run is admitted as it came."""
    response: Json = {"uid": request["uid"], "allowed": True}
    try:
        creating, dry_run = request["operation"] == "CREATE", bool(request.get("dryRun"))
        if creating and (patch := decisions.patch_for(request["namespace"], request["object"], dry_run)):
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
    except UserError:
        pass  # Spark will reject the run too, and say why.
    except Exception:
        log.exception("a run was admitted unchanged")
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
